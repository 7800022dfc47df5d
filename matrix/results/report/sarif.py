"""SARIF 2.1.0, as GitHub's code scanning takes it: each row that is not green, at its line in the matrix file."""

import hashlib
import json
import posixpath
import re
from typing import Any, Final
from urllib.parse import quote

from matrix.results.format import Results, RowResult
from matrix.results.report import caveats, text

_LEVELS: Final = {"fail": "error", "error": "error", "not_run": "warning"}
_DESCRIPTION: Final = 1024
_TAGS: Final = 20
_RESULTS: Final = 25_000
"""These three are GitHub's limits. Past the last two, it rejects the whole file."""


def _message(value: str) -> dict[str, str]:
    """SARIF reads `[text](target)` as a link, even in plain text."""
    return {"text": re.sub(r"\[([^\[\]]*)\]\(", r"\\[\1\\](", text.printable(value))}


def _description(value: str) -> dict[str, str]:
    return {"text": text.one_line(_message(value)["text"], _DESCRIPTION)}


def _rule(row: RowResult) -> dict[str, Any]:
    title, about = row["title"].strip() or row["id"], row.get("description", "").strip()
    tags = list(dict.fromkeys([*filter(None, [row["level"]]), *row["tags"]]))
    advice = f"The row {row['id']} is written at {row['source']}. To try it again: matrix run {row['id']}"
    return {
        "id": row["id"],
        "shortDescription": _description(title),
        "fullDescription": _description(about or title),
        "help": _message(f"{about or title}\n\n{advice}"),
        "properties": {"tags": sorted(tags[:_TAGS])},
    }


def _result(row: RowResult, index: int, folder: str) -> dict[str, Any]:
    file, line = text.location(row)
    place = {
        "artifactLocation": {"uri": quote(posixpath.normpath(posixpath.join(folder, file)))},
        # A region that ends in the first column of the next line is the whole line, whatever its length.
        "region": {"startLine": line, "startColumn": 1, "endLine": line + 1, "endColumn": 1},
    }
    # GitHub reads only this fingerprint. Made from the id, it keeps an alert with its row when lines move.
    fingerprint = hashlib.sha256(row["id"].encode(errors="replace")).hexdigest()[:16]
    heading = f"{text.LABELS[row['verdict']]} {row['id']} {row['title']}".rstrip()
    return {
        "ruleId": row["id"],
        "ruleIndex": index,
        "level": _LEVELS[row["verdict"]],
        "message": _message(f"{heading}: {text.note_of(row)}"),
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": {"matrixRow/v1": row["id"], "primaryLocationLineHash": f"{fingerprint}:1"},
        "properties": {"verdict": row["verdict"]},
    }


def _category(results: Results) -> str:
    """An upload closes every alert of its category that it does not repeat, so a choice of rows has its own."""
    run, names = results["run"], sorted(row["id"] for row in results["tests"])
    if len(names) >= run["rows"]:
        return f"matrix/{run['profile']}"
    digest = hashlib.sha256("\n".join(names).encode(errors="replace")).hexdigest()
    return f"matrix/{run['profile']}/part-{digest[:12]}"


def render(results: Results) -> str:
    run = results["run"]
    rows = [row for verdict in _LEVELS for row in results["tests"] if row["verdict"] == verdict]
    notes = [("error", note) for note in text.whole_run_notes(results)]
    notes += [
        ("warning" if label == "CAVEAT" else "note", words)
        for label, words in caveats.in_full(results.get("caveats", []))
    ]
    # GitHub ignores `suppressions`, and would open an alert for a waived row that was a result.
    waived = (row for row in results["tests"] if row["verdict"] == "waived")
    notes += [("note", f"{text.LABELS['waived']} {row['id']}: {text.note_of(row)}") for row in waived]
    if len(rows) > _RESULTS:
        notes.append(("warning", f"{len(rows) - _RESULTS:,} more rows are not green; results.json lists them"))
        rows = rows[:_RESULTS]
    rules = [_rule(row) for row in rows]
    invocation = {
        "executionSuccessful": results["verdict"] != "incomplete",
        "toolExecutionNotifications": [{"level": level, "message": _message(note)} for level, note in notes],
    }
    log = {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [
            {
                "tool": {"driver": {"name": "matrix", "version": run["version"], "rules": rules}},
                "automationDetails": {"id": f"{_category(results)}/{run['id']}"},
                "invocations": [invocation],
                "results": [_result(row, index, run["folder"]) for index, row in enumerate(rows)],
            }
        ],
    }
    return json.dumps(log, ensure_ascii=False, indent=1) + "\n"
