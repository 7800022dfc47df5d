"""One self-contained page. Its policy lets it load nothing, and run no script but its own."""

import base64
import hashlib
from collections import Counter
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from matrix.language.values import show_duration
from matrix.results import access, coverage, tools
from matrix.results.format import WORST_FIRST, Results
from matrix.results.report import caveats, families, text


def _printable(value: Any) -> Any:
    return text.printable(value) if type(value) is str else value


class _Bar(NamedTuple):
    """Of the timeline, in milliseconds."""

    family: families.Family
    start: int
    end: int


def _bar(family: families.Family) -> _Bar:
    ends = (row["started_ms"] + row["duration_ms"] for row in family.rows)
    return _Bar(family, min(row["started_ms"] for row in family.rows), max(ends))


def render(results: Results) -> str:
    assets = files("matrix.results.report") / "page"
    script, style, template = ((assets / name).read_text("utf-8") for name in ("page.js", "page.css", "page.html"))
    environment = jinja2.Environment(autoescape=True, finalize=_printable, trim_blocks=True, lstrip_blocks=True)
    environment.filters["took"] = lambda milliseconds: show_duration(milliseconds / 1000)
    tests = results["tests"]
    levels: dict[str, list[families.Family]] = {}
    for family in families.lines(tests):
        levels.setdefault(family.rows[0]["level"] or "other", []).append(family)
    red = [row for row in (*results["run"].get("routines", ()), *tests) if row["verdict"] in ("fail", "error")]
    timed = sorted(map(_bar, families.lines(row for row in tests if "started_ms" in row)), key=lambda bar: bar.start)
    return environment.from_string(template).render(
        results=results,
        run=results["run"],
        proof=results.get("proof"),
        by_id={row["id"]: row for row in tests},
        headline=text.headline(results),
        tally=coverage.figures(results),
        counts=sorted(Counter(row["verdict"] for row in tests).items(), key=lambda pair: WORST_FIRST.index(pair[0])),
        labels=text.LABELS,
        levels=levels,
        notes=[*text.whole_run_notes(results), *results["run"]["warnings"]],
        red=families.lines(red),
        others=families.lines(row for row in tests if row["verdict"] not in ("fail", "error")),
        caveats=caveats.groups(results.get("caveats", [])),
        evidence_of=text.evidence_of,
        grid=access.grid(tests),
        apis=text.api_coverage(results),
        hijacked=tools.lines(tests),
        rated=[row for row in tests if "rate" in row],
        fold=families.lines,
        attack_text=text.attack_text,
        signature=text.signature_text,
        timed=timed,
        span=max([1, *(bar.end for bar in timed)]),
        coverage=coverage.by_tag(tests),
        judges=text.judges(tests),
        usage=text.usage(tests),
        verify=text.verify_command(results) if "proof" in results else "",
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=Markup(style),
    )
