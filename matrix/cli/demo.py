import argparse
from pathlib import Path

import matrix
from matrix.cli import options, prove, running, verify
from matrix.language.errors import UsageError, nearest
from matrix.plan.load import Matrix
from matrix.probes.attacks import ATTACKS
from matrix.proof import keys
from matrix.proof.artifacts import describe
from matrix.proof.verify import Policy
from matrix.results.folder import write_file


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_running(parser)
    parser.add_argument("--fault", metavar="NAME", help="switch on one of the workspace's bugs; `list` names them")
    parser.set_defaults(env_file=[], profile=None, allow_waivers=False, artifact=[], sign_off=[], tape=None)


def _home() -> Path:
    """An installed package carries the demo's files; in a checkout they are beside it."""
    package = Path(matrix.__file__).parent
    return package / "_demo" if (package / "_demo/scenarios").is_dir() else package.parent


def execute(args: argparse.Namespace) -> int:
    demo = Matrix(_home() / "matrix.yaml", ATTACKS)
    faults = demo.document.sections["mutants"]
    if args.fault == "list":
        print(*(f"{name:<28}fails {', '.join(fault['caught_by'])}" for name, fault in faults.items()), sep="\n")
        return 0
    if args.fault is not None:
        if args.fault not in faults:
            raise UsageError(f"there is no fault `{args.fault}`{nearest(args.fault, faults) or '; try --fault list'}")
        demo.overrides = faults[args.fault]["vars"]
    folder, run_id = running.claim_folder(args, Path.cwd)
    shared, _ = running.new_shared(args, run_id)
    key = keys.generate()  # it is never stored
    code = prove.prove(args, demo, shared, key, folder, excused=["checkout"])  # it runs in a working copy too
    write_file(folder.path / "demo.pub", keys.public_pem(key))
    built = [describe(path, _home()) for path in demo.document.settings["proof"]["artifacts"].values()]
    policy = Policy(built, "local", 3600)
    refused = verify.check(folder.path, key.public_key(), policy)
    print("Deploy blocked." if code or refused else "The deploy may go on.")
    return code or refused
