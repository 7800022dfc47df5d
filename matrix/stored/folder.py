"""The run folder: writing it, and opening it again."""

import base64
import contextlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, Final

from matrix.errors import UsageError
from matrix.stored import results
from matrix.stored.results import Results, RowResult
from matrix.values import MISSING, parse_json, to_json

RESULTS: Final = "results.json"
REPORT: Final = "report.md"
JUNIT: Final = "junit.xml"
JOURNAL: Final = "journal.jsonl"
PROOF: Final = "proof.dsse.json"


def screenshot_name(row: object, step: object) -> str:
    return f"matrix-screenshot-{row}-{step}.png"


def write_file(path: Path, content: str | bytes) -> None:
    """All of it or none: a reader never finds half a file."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
    partial.replace(path)


class RunFolder:
    def __init__(self, path: Path, latest: bool = False) -> None:
        """With `latest`, a link of that name beside the folder points at it."""
        self.path, self._latest = path, latest
        self._journal: IO[bytes] | None = None

    @classmethod
    def choose(cls, out: Path | None, root: Path, run_id: str) -> "RunFolder":
        return cls(out) if out else cls(root / "reports" / run_id, latest=True)

    def clear(self, *names: str) -> None:
        """Remove what an earlier run wrote here, so that its pass cannot be taken for this run's."""
        try:
            stale = [self.path / name for name in names or (PROOF, RESULTS, REPORT, JUNIT, JOURNAL)]
            for path in (*stale, *(() if names else self.path.glob(screenshot_name("*", "*")))):
                path.unlink(missing_ok=True)
        except OSError as error:
            raise self._unusable(error) from None

    def _unusable(self, error: OSError) -> UsageError:
        return UsageError(f"{self.path} cannot be used as the run folder: {error.strerror}")

    def create(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self._unusable(error) from None
        if self._latest:
            link = self.path.with_name(f".latest-{self.path.name}")
            with contextlib.suppress(OSError):  # a file system without links, or a real folder of that name
                link.symlink_to(self.path.name)
                link.replace(self.path.with_name("latest"))
            link.unlink(missing_ok=True)

    def begin(self, draft: Results) -> None:
        """The journal's first line is the run with no row ended; each later line is one row's result."""
        self.create()
        try:
            self._journal = (self.path / JOURNAL).open("wb", buffering=0)
        except OSError as error:
            raise self._unusable(error) from None
        self.append(draft)

    def append(self, entry: Results | RowResult) -> None:
        assert self._journal
        self._journal.write(to_json(entry).encode(errors="replace") + b"\n")

    def finish(self, found: Results, reports: Mapping[str, str], rewrite_journal: bool = False) -> None:
        """`reports` are the rendered ones, by file name."""
        if self._journal:
            self._journal.close()
        rows = [to_json(row) for row in found["tests"]]
        head = {key: value for key, value in found.items() if key != "tests"}
        if rewrite_journal or not self._journal:
            write_file(self.path / JOURNAL, "\n".join([to_json({**head, "tests": []}), *rows, ""]))
        for row in found["tests"]:
            for number, step in enumerate(row["steps"], 1):
                if "screenshot" in step:
                    write_file(self.path / screenshot_name(row["order"], number), base64.b64decode(step["screenshot"]))
        for name, text in reports.items():
            write_file(self.path / name, text)
        opening = json.dumps(head, ensure_ascii=False, indent=1).removesuffix("\n}")
        write_file(
            self.path / RESULTS, opening + ',\n "tests": [\n  ' + ",\n  ".join(rows) + "\n ]\n}\n"
        )  # a row a line


def open_run(path: Path) -> Results:
    """A run folder or its results file. A run that was killed is read from its journal, as incomplete."""
    file = (
        next((path / name for name in (RESULTS, JOURNAL) if (path / name).is_file()), None) if path.is_dir() else path
    )
    if file is None or not os.path.isfile(file):
        raise UsageError(f"{path} is not a run folder: it has no {RESULTS} and no {JOURNAL}")
    try:
        text = file.read_text("utf-8-sig", "replace")
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}") from None
    if file.suffix != ".jsonl":
        return _checked(parse_json(text), file)
    head, *lines = map(parse_json, text.split("\n"))
    draft = _checked(head, file)
    ended = _checked({**draft, "tests": [line for line in lines if line is not MISSING]}, file)[
        "tests"
    ]  # the last may be cut
    return _recovered(draft, ended)


def _checked(document: Any, file: Path) -> Results:
    import msgspec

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
            if verdicts := [rows[name]["verdict"] for name in stage["tests"] if name in rows]:
                whole = len(verdicts) == len(stage["tests"])
                stage["verdict"] = results.stage_outcome(verdicts, proof["allow_waivers"]) if whole else "incomplete"
    return {**draft, "verdict": "incomplete", "tests": tests}
