import argparse
import json

from matrix.plan.model import json_schema


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def execute(args: argparse.Namespace) -> int:
    print(json.dumps(json_schema(), indent=1))
    return 0
