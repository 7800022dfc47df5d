import argparse

from matrix.proof.keys import write_pair


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prefix", metavar="PREFIX", help="writes PREFIX.key and PREFIX.pub, an Ed25519 pair")


def execute(args: argparse.Namespace) -> int:
    private, public = write_pair(args.prefix)
    print(f"{private}  signs proofs; keep it secret\n{public}  verifies them; give it to the deploy side")
    return 0
