"""SARIF 2.1.0: each row that is not green, at its line in the matrix file."""

import json
import posixpath
import re
from typing import Any, Final
from urllib.parse import quote

from matrix.report import text
from matrix.stored.results import Results, RowResult

_LEVELS: Final = {"fail": "error", "error": "error", "not_run": "warning", "waived": "note"}


def _message(value: str) -> dict[str, str]:
    """SARIF reads `[text](target)` as a link, even in plain text."""
    return {"text": re.sub(r"\[([^\[\]]*)\]\(", r"\\[\1\\](", text.printable(value))}


def _result(row: RowResult, index: int, folder: str) -> dict[str, Any]:
    file, line = text.location(row)
    place = {
        "artifactLocation": {"uri": quote(posixpath.normpath(posixpath.join(folder, file)))},
        "region": {"startLine": line},
    }
    result = {
        "ruleId": row["id"],
        "ruleIndex": index,
        "level": _LEVELS[row["verdict"]],
        "message": _message(
            f"{text.LABELS[row['verdict']]} {row['id']} {row['title']}".rstrip() + f": {row['reason']}"
        ),
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": {"matrixRow/v1": row["id"]},
        "properties": {"verdict": row["verdict"]},
    }
    if row["verdict"] == "waived":
        result["suppressions"] = [{"kind": "inSource", "justification": row["waiver"]["reason"]}]
    return result


def render(results: Results) -> str:
    run = results["run"]
    rows = [row for verdict in _LEVELS for row in results["tests"] if row["verdict"] == verdict]
    rules = [
        {
            "id": row["id"],
            "shortDescription": _message(row["title"] or row["id"]),
            "properties": {"tags": sorted(set(row["tags"]))},
        }
        for row in rows
    ]
    invocation = {
        "executionSuccessful": results["verdict"] != "incomplete",
        "toolExecutionNotifications": [
            {"level": "error", "message": _message(note)} for note in (*run["leaks"], *run["problems"])
        ],
    }
    log = {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [
            {
                "tool": {"driver": {"name": "matrix", "version": run["version"], "rules": rules}},
                "automationDetails": {"id": f"matrix/{run['profile']}/{run['id']}"},
                "invocations": [invocation],
                "results": [_result(row, index, run["folder"]) for index, row in enumerate(rows)],
            }
        ],
    }
    return json.dumps(log, ensure_ascii=False, indent=1) + "\n"
