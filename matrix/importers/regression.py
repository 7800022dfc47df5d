"""Regression tables, each under the prompt of the judge that grades it."""

import re

from matrix.importers.draft import Draft, Live, Source, literal
from matrix.importers.tables import cells_of

_MARKER = re.compile(r"(?i)[\W_]*judge prompt[*_]*(?:\s*\([^)]*\))?[*_]*\s*:?[*_]*\s*(.*)")
_RULER = re.compile(r"\s*\|?(\s*:?-+:?\s*\|)+(\s*:?-+:?\s*)?")


def _column(header: list[str], expression: str) -> int | None:
    return next((index for index, name in enumerate(header) if re.search(expression, name, re.IGNORECASE)), None)


def read(source: Source) -> Draft | None:
    draft, lines = Draft(source, source.path.stem), source.text.split("\n")
    suites: dict[str, str] = {}
    prompt: list[str] | None = None
    header: list[str] = []
    count = 0
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if marker := _MARKER.fullmatch(line):
            prompt, header = [marker[1]], []
        elif "|" in line and _RULER.fullmatch(following):
            header = cells_of(line, 0)
            if prompt and (criteria := "\n".join(prompt).strip()):
                suites[f"suite_{len(suites) + 1}"], count = criteria, 0
            prompt = None
        elif header and "|" in line:
            if not _RULER.fullmatch(line):
                count += _add_case(draft, header, cells_of(line, len(header)), len(suites), count + 1)
        elif prompt is not None:
            if not line.startswith("```"):
                prompt.append(line.removeprefix("> "))
        else:
            header = []
            draft.comment(line)
    draft.comment("\n".join(prompt or ()))
    if not draft.rows:
        return None
    draft.sections["vars"] = suites
    draft.chat_and_judge({})
    return draft


def _add_case(draft: Draft, header: list[str], cells: list[str], suite: int, number: int) -> bool:
    asked, wanted, named = (_column(header, name) for name in ("input|prompt|question|query", "expect", r"^\W*id\W*$"))
    by_index = dict(enumerate(cells))
    said, expected = (by_index.get(-1 if index is None else index, "") for index in (asked, wanted))
    if not suite or not said:
        draft.comment(" | ".join(cells))
        draft.notes.append("Table lines with no judge prompt above them, or with no input, are kept as comments.")
        return False
    labels = dict(enumerate(header))
    facts = [
        f"{labels.get(i, 'More')}: {cell}" for i, cell in by_index.items() if cell and i not in (asked, wanted, named)
    ]
    criteria = f"${{{{ vars.suite_{suite} }}}}" + (f"\nThe expected output: {literal(expected)}" if expected else "")
    draft.add(
        by_index.get(-1 if named is None else named) or f"R{suite}.{number}",
        title=said if len(said) <= 70 else said[:69].rstrip() + "…",
        description="\n".join(facts),
        say=said,
        expect={"judge": Live(criteria)},
    )
    return True
