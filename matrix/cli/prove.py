import argparse
from pathlib import Path

from matrix import files
from matrix.cli import options, running
from matrix.cli.terminal import shown_path
from matrix.engine import stages
from matrix.engine.run import describe_run
from matrix.engine.session import Shared
from matrix.errors import UsageError
from matrix.plan.load import Matrix
from matrix.proof import keys
from matrix.proof.statement import write_proof
from matrix.stored.folder import PROOF, RunFolder
from matrix.stored.results import Results


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--key", metavar="PEM", help=f"the private key (default: the text in {options.SIGNING_KEY})")
    parser.add_argument("--artifact", action="append", default=[], metavar="A", help="a path, or NAME@sha256:HEX")
    parser.add_argument("--allow-waivers", action="store_true", help="let waived rows through")
    options.add_loading(parser)
    options.add_running(parser)


def execute(args: argparse.Namespace) -> int:
    running.clear_stale(args)
    shared, pem = running.new_shared(args)
    if args.key is not None:
        if "-----BEGIN" in args.key:
            raise UsageError(f"--key takes a file's path; put the text of a key in {options.SIGNING_KEY}")
        pem = files.read_text(Path(args.key))
        shared.vault.add(options.SIGNING_KEY, pem)
    key = keys.private_key(pem, args.key or options.SIGNING_KEY) if pem or args.key is not None else None
    for given in args.artifact:
        shared.artifacts.add(given, Path.cwd())
    matrix = options.open_matrix(args)
    return prove(args, matrix, shared, key, RunFolder.choose(args.out, matrix.document.root, shared.id))


def prove(
    args: argparse.Namespace, matrix: Matrix, shared: Shared, key: keys.PrivateKey | None, folder: RunFolder
) -> int:
    def sign(results: Results) -> None:
        if key:
            write_proof(results, folder.path, key)
        print(f"Proof:  {shown_path(folder.path / PROOF) if key else 'unsigned; sign it with --key'}", flush=True)

    chosen = matrix.plan(args.profile)
    batches = stages.stage_batches(matrix, chosen)
    proof = stages.describe_proof(chosen, batches, args.allow_waivers, keys.key_id(key.public_key()) if key else None)
    info = describe_run(shared.id, stages.proven_plan(chosen, batches), batches)
    return running.drive(args, folder, shared, batches, info, proof, sign)
