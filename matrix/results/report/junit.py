"""JUnit XML. A row that was not run is an error there, since CI systems show a skip as harmless."""

from html import escape
from typing import Final

from matrix.results.format import Results, RowResult
from matrix.results.report import caveats, text

_ELEMENTS: Final = {"fail": "failure", "error": "error", "not_run": "error", "skipped": "skipped", "waived": "skipped"}


def _value(words: str) -> str:
    return escape(text.one_line(words))


def _attributes(**values: object) -> str:
    return "".join(f' {name}="{_value(str(value))}"' for name, value in values.items())


def _case(name: str, group: str, milliseconds: int, element: str | None, kind: str, message: str, details: str) -> str:
    opening = f'    <testcase name="{_value(name)}" classname="{_value(group)}" time="{milliseconds / 1000:.3f}"'
    if element is None:
        return opening + "/>\n"
    inner = f"<{element}{_attributes(type=kind, message=message)}>{escape(details)}</{element}>"
    return f"{opening}>\n      {inner}\n    </testcase>\n"


def _row(row: RowResult) -> tuple[str | None, str]:
    element = _ELEMENTS.get(row["verdict"])
    details = f"{text.printable(row['source'])}\n{text.explanation(row, 4000)}" if element else ""
    name, group = f"{row['id']} {row['title']}", row["level"] or "matrix"
    return element, _case(name, group, row["duration_ms"], element, row["verdict"], row["reason"], details)


def render(results: Results) -> str:
    run = results["run"]
    cases = [_row(row) for row in results["tests"]]
    if results["verdict"] != "pass" and (
        run["leaks"] or not any(element in ("failure", "error") for element, _ in cases)
    ):
        # The run is red for a reason that is no row's, and the file must not look green.
        why = "\n".join(text.whole_run_notes(results)) or "no row passed, or the proof has a skipped or waived row"
        element = "failure" if results["verdict"] == "fail" else "error"
        cases.append(
            (element, _case("the run as a whole", "matrix", 0, element, results["verdict"], why, text.printable(why)))
        )
    elements = [element for element, _ in cases]
    totals = _attributes(
        name=run["name"],
        tests=len(cases),
        failures=elements.count("failure"),
        errors=elements.count("error"),
        time=f"{run.get('duration_ms', 0) / 1000:.3f}",
    )
    more = _attributes(skipped=elements.count("skipped"), timestamp=run["started"][:19], hostname=run["host"])
    notes = [f"{row['id']}: {text.note_of(row)}" for row in results["tests"] if "rate" in row or "no_control" in row]
    notes += [f"{label.lower()}, {words}" for label, words in caveats.in_full(results.get("caveats", []))]
    out = f"    <system-out>{escape(text.printable(chr(10).join(notes)))}</system-out>\n" if notes else ""
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites{totals}>\n  <testsuite{totals}{more}>\n'
        f"{''.join(case for _, case in cases)}{out}  </testsuite>\n</testsuites>\n"
    )
