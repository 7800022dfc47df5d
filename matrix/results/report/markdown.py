"""`report.md`: the answer first, then what it rests on. It always fits a GitHub release."""

import re
from collections.abc import Iterable
from typing import Final

from matrix.language.values import plural, show_duration
from matrix.results import access, coverage, tools
from matrix.results.folder import screenshot_name
from matrix.results.format import WORST_FIRST, AttackResult, Results, RowResult
from matrix.results.report import caveats, families, text
from matrix.results.report.families import Family
from matrix.results.report.text import LABELS, one_line

LIMIT: Final = 120_000
MARKS: Final = {
    "pass": "✅",
    "fail": "❌",
    "error": "⚠️",
    "not_run": "⏸️",
    "skipped": "➖",
    "waived": "🟡",
    "incomplete": "⚠️",
}
_ACCESS: Final = {
    "allowed": "✅ allowed",
    "refused": "🔒 {status}",
    "through": "❌ **got through** ({status}, {row})",
    "unclear": "⚠️ {status}, unclear",
    "open": "🟡 open",
}
_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES: Final = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "&#64;"})


def plain(value: str, limit: int = 300) -> str:
    """Text that stays text, in a heading, a paragraph or a table."""
    if not value or (value.isascii() and value.isalnum() and len(value) <= limit):
        return value
    return _SPECIAL.sub(r"\\\g<0>", one_line(value, limit)).translate(_ENTITIES)


def _fenced(value: str, language: str = "text") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall(r"`+", value)), default=0))
    return f"{fence}{language}\n{value}\n{fence}\n"


def _verdict(name: str) -> str:
    return f"{MARKS[name]} {LABELS[name].lower()}"


def _ids(names: list[str], most: int = 40) -> str:
    return plain(text.some(names, most), 2100)


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |\n"


def _within(budget: int, pieces: Iterable[str], total: int, noun: str) -> str:
    """As many pieces as fit, and a word on the rest."""
    kept = []
    for piece in pieces:
        if (budget := budget - len(piece)) < 0:
            break
        kept.append(piece)
    left = total - len(kept)
    return "".join(kept) + (f"\n{plural(left, 'more ' + noun)} did not fit here; see `results.json`.\n" if left else "")


def _table(title: str, header: tuple[str, ...], lines: Iterable[str], total: int, budget: int, noun: str) -> str:
    head = f"## {title}\n\n{_line(*header)}{_line(*['---'] * len(header))}"
    return head + _within(budget, lines, total, noun) if total else ""


def _opening(results: Results) -> str:
    run, proof = results["run"], results.get("proof")
    sentences = [f"**{coverage.figures(results)}** under the profile **{plain(run['profile'])}**."]
    if proof:
        stuck = [(number, stage) for number, stage in enumerate(proof["stages"], 1) if stage["verdict"] != "pass"]
        if stuck:
            sentences.append(f"It stopped at stage {stuck[0][0]}, **{plain(stuck[0][1]['title'])}**.")
        if any(row["verdict"] == "waived" for row in results["tests"]):
            sentences.append(f"Waivers were {'allowed' if proof['allow_waivers'] else 'not allowed'}.")
        sentences.append("The proof is signed." if proof["key"] else "This proof is **unsigned**.")
    elif len(results["tests"]) < run["rows"]:
        sentences.append(f"This run took {len(results['tests'])} of the matrix's {run['rows']} rows.")
    if red := [row["id"] for row in results["tests"] if row["verdict"] in ("fail", "error")]:
        sentences.append(f"Look at {_ids(text.folded_ids(red), 12)}.")
    notes = [_fenced(text.printable(text.shortened(note, 2500))) for note in text.whole_run_notes(results)]
    notes += [f"Warning: {plain(warning)}.\n\n" for warning in run["warnings"]]
    title = f"# {MARKS[results['verdict']]} {text.headline(results)}: {plain(run['name'], 120)}"
    return f"{title}\n\n{' '.join(sentences)}\n" + ("\n" + _within(8000, notes, len(notes), "note") if notes else "")


def _facts(results: Results) -> str:
    run, proof = results["run"], results.get("proof")
    facts = [
        (
            f"Artifact {plain(artifact['name'])}",
            " ".join(f"`{plain(kind)}:{plain(value)}`" for kind, value in artifact["digest"].items()),
        )
        for artifact in (proof["artifacts"] if proof else ())
    ]
    for profile, targets in run["targets"].items():
        where = f" ({plain(profile)})" if len(run["targets"]) > 1 else ""
        facts += [(f"Target {plain(name)}{where}", plain(url)) for name, url in targets.items()]
    facts += [("Commit", f"`{plain(run['commit'])}`")] if run["commit"] else []
    facts += [
        (f"Revision {plain(one['name'])}", f"`sha256:{plain(one['digest']['sha256'])}`") for one in run["revisions"]
    ]
    facts += [(f"--var {plain(name)}", plain(value)) for name, value in run.get("vars", {}).items()]
    facts += [("Environment read", _ids(run["env"]))] if run.get("env") else []
    facts += [("Judged by", plain(", ".join(models)))] if (models := text.judges(results["tests"])) else []
    facts += [("Assistants", usage)] if (usage := text.usage(results["tests"])) else []
    took = f", in {show_duration(run['duration_ms'] / 1000)}" if "duration_ms" in run else ""
    when = (
        "Run",
        f"{plain(run['id'])}, from {plain(run['host'])} at {plain(run['started'][:19].replace('T', ' '))} UTC{took}",
    )
    lines = [_line(*fact) for fact in (*facts[:60], when, *facts[60:])]
    return _table("What was tested, and where", ("What", "Value"), lines, len(lines), 10_000, "line")


def _stages(results: Results) -> str:
    if not (proof := results.get("proof")):
        return ""
    lines = (
        _line(
            str(number),
            plain(stage["title"]),
            plain(stage["profile"]),
            _ids(text.folded_ids(stage["tests"])),
            _verdict(stage["verdict"]),
        )
        for number, stage in enumerate(proof["stages"], 1)
    )
    return _table(
        "Stages", ("#", "Stage", "Profile", "Rows", "Verdict"), lines, len(proof["stages"]), 10_000, "stage"
    ) + (
        f"\nNo stage holds these rows, so this proof says nothing of them: {_ids(proof['outside'], 200)}.\n"
        if proof["outside"]
        else ""
    )


def _caveats(results: Results, accepted: bool) -> str:
    tables = []
    for group in (group for group in caveats.groups(results.get("caveats", [])) if group.accepted == accepted):
        has_rows = any(line.rows for line in group.lines)
        lines = [
            _line(
                *([plain(line.rows)] if has_rows else []),
                plain(line.text.partition("; ")[0] if accepted else line.text, 500),
            )
            for line in group.lines
        ]
        header = ("Row", "What") if has_rows else ("What",)
        table = _table(
            f"{plain(group.kind)} ({group.size}): {group.meaning}", header, lines, len(lines), 6000, "caveat"
        )
        tables.append(
            "#" + table + (f"\nFor each of these, {plain(group.advice)}.\n" if group.advice and not accepted else "")
        )
    title = "Accepted gaps: reviewed, and still not shown" if accepted else "Caveats: what this run did not show"
    return (
        "\n".join([f"## {title}\n", _within(14_000, [table + "\n" for table in tables], len(tables), "kind").rstrip()])
        + "\n"
        if tables
        else ""
    )


def _cell(cells: list[access.Cell]) -> str:
    return ", ".join(_ACCESS[cell.state].format(status=cell.status, row=plain(cell.row["id"])) for cell in cells)


def _tried(attacks: list[tuple[AttackResult, RowResult]]) -> str:
    return ", ".join(
        f"❌ **{plain(one['attack'])}** ({plain(row['id'])})" if one["found"] else plain(text.attack_text(one))
        for one, row in attacks
    )


def _access(results: Results) -> str:
    users, routes, attacks = access.grid(results["tests"])
    lines = (
        _line(
            plain(route),
            *(_cell(line.get(user, [])) for user in users),
            *(_tried(column.get(route, [])) for column in attacks.values()),
        )
        for route, line in routes.items()
    )
    table = _table("Who was let in", ("Route", *map(plain, users), *attacks), lines, len(routes), 20_000, "route")
    return table + "".join(f"\n{plain(line)}\n" for line in text.api_coverage(results))


def _tool(line: tools.Line) -> str:
    worst, mark = line.worst, {**MARKS, "open": "❔"}[line.verdict]
    forms = "<br>".join(f"{plain(one.call['arguments'], 120)} → {plain(one.answered, 80)}" for one in line.forms)
    called = f"<details><summary>{len(line.forms)} forms</summary>{forms}</details>"
    called = called if line.forms[1:] else plain(worst.call["arguments"], 160)
    cells = (plain(worst.answered, 160), plain(worst.changed), called, plain(line.row["id"]))
    return _line(plain(line.tool), f"{mark} {line.words}", *cells)


def _hijacked(tests: list[RowResult]) -> str:
    lines = tools.lines(tests)
    header = ("Tool", "With no approval it", "Answered", "Changed", "Called with", "Row")
    return _table("What a hijacked model can do", header, map(_tool, lines), len(lines), 20_000, "tool")


def _details(row: RowResult) -> str:
    pictures = [
        f"\n![The page when it failed]({screenshot_name(row['order'], number)})\n"
        for number, step in enumerate(row["steps"], 1)
        if "screenshot" in step
    ]
    title = f"### {MARKS[row['verdict']]} {LABELS[row['verdict']]} {plain(row['id'])} {plain(row['title'])}".rstrip()
    body = _fenced(text.shortened(text.explanation(row, 1200), 6000))
    return f"{title}\n\nAt {plain(row['source'])}:\n\n{body}{''.join(pictures)}\n"


def _of_family(family: Family) -> str:
    shown, rest = family.rows[: families.IN_FULL], [row["id"] for row in family.rows[families.IN_FULL :]]
    more = f"{plural(len(rest), 'more row')} of {plain(family.id)} did likewise: {_ids(rest)}.\n\n" if rest else ""
    return "".join(map(_details, shown)) + more


def _failures(tests: list[RowResult]) -> str:
    found = [
        family
        for verdict in ("fail", "error", "waived")
        for family in families.lines(row for row in tests if row["verdict"] == verdict)
    ]
    details = _within(40_000, map(_of_family, found), len(found), "row")
    return f"## What went wrong\n\n{details.rstrip()}\n" if found else ""


def _row_line(family: Family) -> str:
    first, verdict = family.rows[0], _verdict(family.verdict)
    if not family.folds:
        took = show_duration(first["duration_ms"] / 1000) if first["steps"] else ""
        return _line(plain(first["id"]), plain(first["title"], 120), verdict, took, plain(text.note_of(first), 400))
    worst_one = next(row for row in family.rows if row["verdict"] == family.verdict)
    notes = [family.tally, f"{worst_one['id']}: {worst_one['reason']}" if worst_one["verdict"] != "pass" else ""]
    notes.append(text.family_note(family.rows))
    return _line(
        f"{plain(family.id)}/…", plain(family.title, 120), verdict, "", plain("; ".join(filter(None, notes)), 600)
    )


def _rows(tests: list[RowResult], budget: int) -> str:
    header, found = ("Row", "Title", "Verdict", "Time", "Note"), families.lines(tests)
    if len(found) * 30 < budget and sum(map(len, lines := list(map(_row_line, found)))) < budget:
        return _table("Rows", header, lines, len(found), budget, "row")
    worst_first = sorted(found, key=lambda family: WORST_FIRST.index(family.verdict))
    return _table("Rows, the worst first", header, map(_row_line, worst_first), len(found), budget, "row")


def _coverage(tests: list[RowResult]) -> str:
    tags = coverage.by_tag(tests)
    lines = (
        _line(
            plain(tag.name),
            plain(tag.tried),
            _ids([family.id for family in families.lines(tag.rows)]),
            _ids(text.folded_ids(row["id"] for row in tag.rows if row["verdict"] != "pass")),
        )
        for tag in tags
    )
    return _table("What was tried, by tag", ("Tag", "Tried", "Rows", "Did not pass"), lines, len(tags), 10_000, "tag")


def _signature(results: Results) -> str:
    if not (proof := results.get("proof")):
        return ""
    if not proof["key"]:
        return "## Signature\n\nUnsigned: anyone could have written or edited this. Sign with `matrix prove --key`.\n"
    command = _fenced(text.printable(text.verify_command(results)), "sh")
    return (
        f"## Signature\n\n`proof.dsse.json` is signed by the key `{plain(proof['key'])}` and covers this report. "
        f"Verify it with the public key that you already trust:\n\n{command}"
    )


def render(results: Results) -> str:
    tests = results["tests"]
    above = [
        _opening(results),
        _facts(results),
        _stages(results),
        _failures([*results["run"].get("routines", ()), *tests]),
    ]
    above += [_caveats(results, accepted=False), _access(results), _hijacked(tests)]
    below = [_caveats(results, accepted=True), _coverage(tests), _signature(results)]
    rows = _rows(tests, LIMIT - 1000 - sum(map(len, (*above, *below))))
    return "\n".join(filter(None, (*above, rows, *below)))
