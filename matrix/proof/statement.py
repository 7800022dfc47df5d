"""What is signed: an in-toto Statement v1 with the standard test-result predicate."""

import json
from pathlib import Path
from typing import Final

from matrix.artifacts import file_digest
from matrix.proof import envelope, keys
from matrix.stored import folder
from matrix.stored.results import Results

STATEMENT_TYPE: Final = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE: Final = "https://in-toto.io/attestation/test-result/v0.1"
EXTENSION: Final = "releaseMatrix"
FORMAT: Final = 1


def write_proof(results: Results, path: Path, key: keys.PrivateKey) -> None:
    """Sign the run whose results and report are in the folder `path`."""
    run, proof = results["run"], results["proof"]

    def rows(*verdicts: str) -> list[str]:
        return [row["id"] for row in results["tests"] if row["verdict"] in verdicts]

    warned = rows("waived") if proof["allow_waivers"] else []
    predicate = {
        "result": "FAILED" if results["verdict"] != "pass" else "WARNED" if warned else "PASSED",
        "configuration": run["files"],
        "passedTests": rows("pass"),
        "warnedTests": warned,
        "failedTests": rows("fail", "error") if proof["allow_waivers"] else rows("fail", "error", "waived"),
        EXTENSION: {
            "format": FORMAT,
            **{key: value for key, value in run.items() if key in _RECORDED},
            "verdicts": {row["id"]: row["verdict"] for row in results["tests"]},
            "stages": proof["stages"],
            "outside": proof["outside"],
            "caveats": results["caveats"],
            "levels": {row["id"]: row["level"] for row in results["tests"] if row["level"]},
            "noControl": {row["id"]: row["no_control"] for row in results["tests"] if "no_control" in row},
            "results": {"sha256": file_digest(path / folder.RESULTS)},
            "report": {"sha256": file_digest(path / folder.REPORT)},
        },
    }
    statement = {
        "_type": STATEMENT_TYPE,
        "subject": proof["artifacts"] or run["files"],
        "predicateType": PREDICATE_TYPE,
        "predicate": predicate,
    }
    folder.write_file(path / folder.PROOF, envelope.seal(json.dumps(statement).encode(), key))


_RECORDED: Final = (
    *("id", "name", "profile", "targets", "host", "started", "finished"),
    *("commit", "revisions", "version", "vars", "env"),
)
