"""Gaps, and the stored file of those that a team has accepted."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Final

from matrix.language import scalars as s
from matrix.language.errors import LoadError, Place, Problem
from matrix.language.reader import Map, read_yaml
from matrix.language.shapes import Field, ListOf, MapOf, Notes, Obj
from matrix.language.values import is_number
from matrix.results.format import GAPS, Gap, Results

VERSION: Final = 1
_HEAD: Final = f"""\
# The gaps that were reviewed and accepted. `matrix accept` writes this file. Delete a line to take it back.
version: {VERSION}
"""
_GAP: Final = Obj(
    "gap",
    {
        "kind": Field(s.one_of(*GAPS), "The kind of caveat", required=True),
        "row": Field(s.FIXED, "Its row, if it has one"),
        "subject": Field(s.FIXED, "A route, a field, a tool or a user", required=True),
    },
)
_FILE: Final = Obj(
    "file of accepted gaps",
    {
        "version": Field(s.NUMBER, "The format's version", required=True),
        "profiles": Field(MapOf(s.FIXED, ListOf(_GAP, empty=True)), "The gaps of each profile", required=True),
    },
)
_BY_THE_RUN: Final = (
    (re.compile(r"[0-9]{8}-[0-9]{6}-[0-9a-f]{6}"), "{run}"),
    (re.compile(r"[^\s`]*/matrix-\w{8}\b"), "{folder}"),
    (re.compile(r"(?<=[\w\]]):[0-9]{2,5}\b"), ""),
    (re.compile(r"(?i)(?<=/)([0-9]+|(?=[^/\s]*[0-9])([0-9a-f-]{8,}|[\w.%=-]{16,}))(?![^/\s`,])"), "{id}"),
)

Key = tuple[str, str, str]
Accepted = dict[str, list[Gap]]
"""By profile."""


def steady(subject: str) -> str:
    """Without the run's id and folder, ports, and the ids in a path."""
    for pattern, stand_in in _BY_THE_RUN:
        subject = pattern.sub(stand_in, subject)
    return subject


def key_of(kind: str, row: str | None, subject: str) -> Key:
    return kind, row or "", subject


def _keys(gaps: Iterable[Gap]) -> set[Key]:
    return {key_of(gap["kind"], gap["row"], gap["subject"]) for gap in gaps}


def _sorted(keys: Iterable[Key]) -> list[Gap]:
    return [{"kind": kind, "row": row or None, "subject": subject} for kind, row, subject in sorted(keys)]


def name_for(root_file: str) -> str:
    return f"{PurePath(root_file).stem}.accepted"


def parse(text: str, name: str) -> Accepted:
    problems: list[Problem] = []
    tree, first = read_yaml(text, name, problems), Place(name, 1)
    if not isinstance(tree, Map):
        raise LoadError.at(*first, "this is no file of accepted gaps; restore it, or delete it and accept a run again")
    if is_number(version := tree.get("version")) and version != VERSION:
        advice = "upgrade it" if tree["version"] > VERSION else "restore the file"
        raise LoadError.at(*tree.places["version"], f"this matrix reads version {VERSION}, and not {version}; {advice}")
    content = _FILE.compile(tree, name, first, Notes(problems, literal=True))
    if problems:
        raise LoadError(problems)
    return {
        profile: _sorted({key_of(gap["kind"], gap.get("row"), gap["subject"]) for gap in gaps})
        for profile, gaps in content["profiles"].items()
    }


def _quoted(text: str) -> str:
    """As JSON does, which YAML reads, and with an escape for all that cannot be seen."""
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in quoted)


def line_of(gap: Gap) -> str:
    row = f"row: {_quoted(gap['row'])}, " if gap["row"] else ""
    return f"{{kind: {gap['kind']}, {row}subject: {_quoted(gap['subject'])}}}"


def render(accepted: Mapping[str, list[Gap]]) -> str:
    lines = []
    for profile in sorted(name for name, gaps in accepted.items() if gaps):
        lines += [f"  {_quoted(profile)}:\n", *(f"    - {line_of(gap)}\n" for gap in accepted[profile])]
    return _HEAD + ("profiles:\n" + "".join(lines) if lines else "profiles: {}\n")


def reviewed(before: list[Gap], results: Results) -> tuple[list[Gap], list[Gap], list[Gap]]:
    """The gaps to keep after a whole run, those of them that are new, and those that the run shows to be gone."""
    caveats = [caveat for caveat in results.get("caveats", ()) if "subject" in caveat]
    old, now = _keys(before), {key_of(one["kind"], one["row"], one["subject"]) for one in caveats}
    unseen = {row["id"] for row in results["tests"] if row["verdict"] != "pass"}
    unseen.update(results["proof"]["outside"] if "proof" in results else ())
    if not results["run"]["targets"]:  # no row ran, so no description was read
        unseen.add("")
    gone = {key for key in old - now if key[1] not in unseen}
    return _sorted((old | now) - gone), _sorted(now - old), _sorted(gone)
