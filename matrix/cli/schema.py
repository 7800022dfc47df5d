import argparse
import json

from matrix.plan.model import json_schema
from matrix.probes.attacks import ATTACKS


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def execute(args: argparse.Namespace) -> int:
    print(json.dumps(json_schema(ATTACKS.shape), indent=1))
    return 0
