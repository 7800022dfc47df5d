"""Caveats as people read them: those of one kind together, and the accepted ones last."""

from collections.abc import Sequence
from typing import Final, NamedTuple

from matrix.results.format import Caveat
from matrix.results.report.text import folded_ids, some

_MEANINGS: Final = {
    "open": "allowed, and only a person can say whether that is meant",
    "blind": "passed, and might have passed whatever the system did",
    "untested": "described, and not seen both allowed and refused",
    "log": "a service printed a secret",
    "override": "a `--var` changed what was proven",
    "unstaged": "in no stage of the proof",
    "checkout": "the files differ from the commit",
    "replayed": "the model was a recording",
}


class Line(NamedTuple):
    rows: str
    subject: str
    text: str

    def __str__(self) -> str:
        return f"{self.rows}: {self.text}" if self.rows else self.text


class Group(NamedTuple):
    kind: str
    accepted: bool
    size: int
    lines: list[Line]
    """One for all the rows that have the same caveat."""
    advice: str
    """What all of its lines ended with."""

    @property
    def meaning(self) -> str:
        return _MEANINGS.get(self.kind, "")


def _group(caveats: list[Caveat]) -> Group:
    rows: dict[tuple[str, str], list[str]] = {}
    for caveat in caveats:
        rows.setdefault((caveat.get("subject", ""), caveat["text"]), []).extend(filter(None, [caveat["row"]]))
    endings = {text.partition("; ")[2] for _, text in rows}
    advice = endings.pop() if len(endings) == 1 < len(rows) else ""
    lines = [
        Line(some(folded_ids(names)), subject, text.partition("; ")[0] if advice else text)
        for (subject, text), names in rows.items()
    ]
    return Group(caveats[0]["kind"], bool(caveats[0].get("accepted")), len(caveats), lines, advice)


def groups(caveats: Sequence[Caveat]) -> list[Group]:
    kinds: dict[tuple[bool, bool, str], list[Caveat]] = {}
    for caveat in caveats:
        kinds.setdefault((bool(caveat.get("accepted")), caveat["kind"] == "untested", caveat["kind"]), []).append(
            caveat
        )
    return [_group(kinds[key]) for key in sorted(kinds)]


def in_full(caveats: Sequence[Caveat]) -> list[tuple[str, str]]:
    """A label and a line for each."""
    return [
        ("ACCEPTED" if group.accepted else "CAVEAT", f"{group.kind}: {line}{group.advice and '; '}{group.advice}")
        for group in groups(caveats)
        for line in group.lines
    ]


def brief(caveats: Sequence[Caveat], of_a_kind: int) -> list[tuple[str, str]]:
    """For a terminal: a label and a line. An accepted kind gets one, and any other about so many."""
    found = []
    for group in groups(caveats):
        if group.accepted:
            named = [f"{line.subject} ({line.rows})" if line.rows else line.subject for line in group.lines]
            found.append(("ACCEPTED", f"{group.kind}: {some(named, 3)}"))
            continue
        lines = list(map(str, group.lines))
        if len(lines) > of_a_kind + 1:
            lines[of_a_kind:] = [f"and {len(lines) - of_a_kind} more, which results.json lists"]
        lines += [f"for each of these, {group.advice}"] if group.advice else []
        found += [("CAVEAT", f"{group.kind}: {line}") for line in lines]
    return found
