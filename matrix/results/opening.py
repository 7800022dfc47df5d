"""Opening a stored run, and refusing one that has lost rows or contradicts itself."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from matrix.language.errors import UsageError
from matrix.language.values import MISSING, parse_json
from matrix.results import format as results
from matrix.results.caveats import conclude
from matrix.results.folder import JOURNAL, PROOF, RESULTS
from matrix.results.format import Results, RowResult


def _text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", "replace")
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}") from None


def open_run(path: Path) -> Results:
    """A run folder or its results file. One that was killed, or whose results are cut, is read from its journal."""
    file = path / RESULTS if path.is_dir() else path
    journal = file if file.suffix == ".jsonl" else file.with_name(JOURNAL)
    if not os.path.isfile(file) and not (path.is_dir() and journal.is_file()):
        raise UsageError(f"{path} is not a run folder: it has no {RESULTS} and no {JOURNAL}")
    document = parse_json(_text(file)) if file != journal and file.is_file() else MISSING
    if document is MISSING and file.name in (RESULTS, journal.name) and journal.is_file():
        return _from_journal(journal)
    found = _checked(document, file)
    if flaw := next(_flaws(found, journal if file.name == RESULTS else None), None):
        raise UsageError(f"{file} is damaged: {flaw}")
    if path.is_dir() and (proof := found.get("proof")) and proof["key"] and not (path / PROOF).is_file():
        found["run"]["problems"].append(f"the run was signed, but its {PROOF} is missing")
        proof["key"], found["verdict"] = None, "fail" if found["verdict"] == "fail" else "incomplete"
    return found


def _flaws(found: Results, journal: Path | None) -> Iterator[str]:
    run, tests, proof = found["run"], found["tests"], found.get("proof")
    ids = {row["id"] for row in tests}
    if len(ids) < len(tests):
        yield "it holds a row twice"
    if len(tests) != run.get("taken", len(tests)):
        yield f"it holds {len(tests)} rows of the {run['taken']} that the run took"
    known = [name for stage in proof["stages"] for name in stage["tests"]] if proof else []
    if "taken" not in run and journal and journal.is_file():  # an older run, whose journal can tell
        lines = (line for line in map(parse_json, _text(journal).split("\n")) if isinstance(line, dict))
        known += [line["id"] for line in lines if isinstance(line.get("id"), str)]
    if lost := [name for name in known if name not in ids]:
        yield f"it has lost the row {lost[0]}"
    for row in tests:
        if row["verdict"] == "pass" and "rate" not in row and any(step["verdict"] != "pass" for step in row["steps"]):
            yield f"the row {row['id']} passed, and one of its steps did not"
    if found["verdict"] != (verdict := results.outcome(run, tests, proof, found.get("caveats", []))):
        yield f"its verdict is {found['verdict']}, and its rows say {verdict}"


def _from_journal(file: Path) -> Results:
    head, *lines = map(parse_json, _text(file).split("\n"))
    draft = _checked(head, file)
    whole_lines = [line for line in lines if line is not MISSING]  # the last may be cut
    return _recovered(draft, _checked({**draft, "tests": whole_lines}, file)["tests"])


def _checked(document: Any, file: Path) -> Results:
    schema = document.get("schema") if isinstance(document, dict) else None
    if schema != results.SCHEMA:
        newer = str(schema).startswith("matrix.results/")
        raise UsageError(
            f"{file} is in the format {schema}; upgrade matrix" if newer else f"{file} is not the results of a run"
        )
    try:
        msgspec.convert(document, Results)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UsageError(f"{file} is damaged: {error}") from None
    checked: Results = document
    return checked


def _recovered(draft: Results, ended: list[RowResult]) -> Results:
    rows: dict[str, RowResult] = {}
    for row in ended:
        rows[row["id"]] = results.combine(rows[row["id"]], row) if row["id"] in rows else row
    tests = sorted(({row["id"]: row for row in draft["tests"]} | rows).values(), key=lambda row: row["order"])
    draft["run"]["problems"].append("the run did not finish; this is what its journal holds")
    if proof := draft.get("proof"):
        proof["key"] = None
        for stage in proof["stages"]:
            if ran := [rows[name] for name in stage["tests"] if name in rows]:
                whole = len(ran) == len(stage["tests"])
                stage["verdict"] = results.stage_outcome(ran, proof["allow_waivers"]) if whole else "incomplete"
    return {**conclude(draft["run"], tests, proof), "verdict": "incomplete"}
