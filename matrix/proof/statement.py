"""What is signed: an in-toto Statement v1 with the standard test-result predicate."""

import json
from collections.abc import Mapping
from typing import Final

from matrix.proof import envelope, keys
from matrix.results import coverage, folder, tools
from matrix.results.format import Results, signers

STATEMENT_TYPE: Final = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE: Final = "https://in-toto.io/attestation/test-result/v0.1"
EXTENSION: Final = "releaseMatrix"
FORMAT: Final = 1


def signed_proof(results: Results, digests: Mapping[str, str], key: keys.PrivateKey) -> str:
    """`digests` are those of the run folder's files, by name."""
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
            "inapplicable": [row["id"] for row in results["tests"] if row.get("inapplicable")],
            "artifacts": [artifact["name"] for artifact in proof["artifacts"]],
            "stages": proof["stages"],
            "outside": proof["outside"],
            "caveats": results["caveats"],
            "shown": coverage.shown(results),
            "signOffs": {row["id"]: signed for row in results["tests"] if (signed := signers(row))},
            "levels": {row["id"]: row["level"] for row in results["tests"] if row["level"]},
            "models": {row["id"]: row["model"] for row in results["tests"] if "model" in row},
            "toolsLeftOut": tools.left_out(results["tests"]),
            "noControl": {row["id"]: row["no_control"] for row in results["tests"] if "no_control" in row},
            "results": {"sha256": digests[folder.RESULTS]},
            "report": {"sha256": digests[folder.REPORT]},
        },
    }
    statement = {
        "_type": STATEMENT_TYPE,
        "subject": proof["artifacts"] or run["files"],
        "predicateType": PREDICATE_TYPE,
        "predicate": predicate,
    }
    return envelope.seal(json.dumps(statement).encode(), key)


_RECORDED: Final = (
    *("id", "name", "profile", "targets", "host", "started", "finished"),
    *("commit", "revisions", "version", "vars", "env"),
)
