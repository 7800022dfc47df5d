import argparse
from collections.abc import Collection
from functools import partial
from pathlib import Path

from matrix.cli import options, running
from matrix.cli.terminal import shown_path
from matrix.engine import stages
from matrix.engine.run import describe_run
from matrix.engine.session import Shared
from matrix.language import files
from matrix.language.errors import UsageError
from matrix.plan.load import Matrix
from matrix.proof import keys
from matrix.proof.statement import signed_proof
from matrix.results.folder import PROOF, RunFolder


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--key", metavar="PEM", help=f"the private key (default: the text in {options.SIGNING_KEY})")
    options.add_build(parser)
    parser.add_argument("--allow-waivers", action="store_true", help="let waived rows through")
    options.add_loading(parser)
    options.add_running(parser)
    options.add_tape(parser)


def execute(args: argparse.Namespace) -> int:
    folder, run_id = running.claim_folder(args, lambda: options.root_of(args))
    shared, pem = running.new_shared(args, run_id)
    if args.key is not None:
        if "-----BEGIN" in args.key:
            raise UsageError(f"--key takes a file's path; put the text of a key in {options.SIGNING_KEY}")
        pem = files.read_text(Path(args.key))
        shared.vault.add(options.SIGNING_KEY, pem)
    key = keys.private_key(pem, args.key or options.SIGNING_KEY) if pem or args.key is not None else None
    return prove(args, options.open_matrix(args), shared, key, folder)


def prove(
    args: argparse.Namespace,
    matrix: Matrix,
    shared: Shared,
    key: keys.PrivateKey | None,
    folder: RunFolder,
    excused: Collection[str] = (),
) -> int:
    """`excused` are kinds of caveat to let through, even under `strict`."""
    chosen = matrix.plan(args.profile)
    chosen.strict = [kind for kind in chosen.strict if kind not in excused]
    batches = stages.stage_batches(matrix, chosen)
    proof = stages.describe_proof(chosen, batches, args.allow_waivers, keys.key_id(key.public_key()) if key else None)
    info = describe_run(shared.id, stages.proven_plan(chosen, batches), batches)
    code = running.drive(args, folder, shared, batches, info, proof, partial(signed_proof, key=key) if key else None)
    print(f"Proof:  {shown_path(folder.path / PROOF) if key else 'unsigned; sign it with --key'}")
    return code
