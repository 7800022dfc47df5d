"""One self-contained page. Its policy lets it load nothing, and run no script but its own."""

import base64
import hashlib
from collections import Counter
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from matrix.report import text
from matrix.stored.results import WORST_FIRST, Results, RowResult, tally
from matrix.values import show_duration


def _printable(value: Any) -> Any:
    return text.printable(value) if type(value) is str else value


def render(results: Results) -> str:
    assets = files("matrix.report") / "page"
    script, style, template = ((assets / name).read_text("utf-8") for name in ("page.js", "page.css", "page.html"))
    environment = jinja2.Environment(autoescape=True, finalize=_printable, trim_blocks=True, lstrip_blocks=True)
    environment.filters["took"] = lambda milliseconds: show_duration(milliseconds / 1000)
    tests = results["tests"]
    levels: dict[str, list[RowResult]] = {}
    for row in tests:
        levels.setdefault(row["level"] or "other", []).append(row)
    timed = sorted((row for row in tests if "started_ms" in row), key=lambda row: row["started_ms"])
    return environment.from_string(template).render(
        results=results,
        run=results["run"],
        proof=results.get("proof"),
        by_id={row["id"]: row for row in tests},
        headline=text.headline(results),
        tally=tally(tests),
        counts=sorted(Counter(row["verdict"] for row in tests).items(), key=lambda pair: WORST_FIRST.index(pair[0])),
        labels=text.LABELS,
        levels=levels,
        timed=timed,
        span=max([1, *(row["started_ms"] + row["duration_ms"] for row in timed)]),
        coverage=text.coverage(tests),
        judges=text.judges(tests),
        usage=text.usage(tests),
        verify=text.verify_command(results) if "proof" in results else "",
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=Markup(style),
    )
