"""`audit.json` and `audit.md`."""

import json
from collections.abc import Iterator

from tabulate import tabulate

from matrix.language.values import plural
from matrix.probes.audit.stand_ins import TRIALS
from matrix.probes.audit.trials import Audit, Mutant
from matrix.results.report.markdown import MARKS, plain


def is_sound(audit: Audit) -> bool:
    return audit.finished and not (audit.weak or audit.tried_nothing) and all(one.caught for one in audit.mutants)


def fate(mutant: Mutant) -> str:
    """It is untried if its rows did not pass without it, or the audit ended first."""
    return "caught" if mutant.caught else "survived" if mutant.verdicts else "untried"


def summary(audit: Audit) -> str:
    caught = sum(mutant.caught for mutant in audit.mutants)
    parts = [
        f"{caught} of {plural(len(audit.mutants), 'mutant')} caught" if audit.mutants else "no mutants",
        f"{len(audit.weak)} weak of {plural(len(audit.rows) - len(audit.not_audited), 'row')} tried against stand-ins",
    ]
    if untried := sum(not mutant.verdicts for mutant in audit.mutants):
        parts[0] += f" ({untried} untried)"
    if audit.not_audited:
        parts.append(f"{len(audit.not_audited)} not audited that way")
    if audit.tried_nothing:
        parts.append("so nothing was shown")
    return ("" if audit.finished else "interrupted; ") + ", ".join(parts)


def advice(stand_in: str) -> str:
    return f"It would also pass against {TRIALS[stand_in].what}. Add {TRIALS[stand_in].advice}."


def as_json(audit: Audit) -> str:
    document = {
        "mutants": [{"id": mutant.id, "caught": mutant.caught} for mutant in audit.mutants],
        "weak": [{"id": name, "stand_in": stand_in} for name, found in audit.weak.items() for stand_in in found],
        "not_audited": list(audit.not_audited),
        "uncovered": audit.uncovered,
        "verdicts": {mutant.id: mutant.verdicts for mutant in audit.mutants},
        "finished": audit.finished,
    }
    return json.dumps(document, ensure_ascii=False, indent=1) + "\n"


def _table(header: list[str], lines: list[list[str]]) -> str:
    return tabulate(lines, header, tablefmt="github", disable_numparse=True)


def _grid(audit: Audit) -> Iterator[str]:
    yield "## Mutants"
    yield _table(
        ["#", "Mutant", "Must fail", "Result"],
        [
            [
                str(number),
                plain(f"{one.id} {one.description}"),
                plain(", ".join(one.rows)),
                "caught" if one.caught else f"**{fate(one)}**. {plain('; '.join(one.notes), 600)}",
            ]
            for number, one in enumerate(audit.mutants, 1)
        ],
    )
    yield "## Rows against mutants"
    yield "● the row failed, as it should. ○ it should have failed and did not. Blank: not tried."
    yield _table(
        ["Row", *(str(number) for number in range(1, len(audit.mutants) + 1))],
        [
            [
                plain(row.id),
                *(
                    "●" if one.verdicts.get(row.id) == "fail" else "○" if row.id in one.verdicts else ""
                    for one in audit.mutants
                ),
            ]
            for row in audit.rows
        ],
    )


def _sections(audit: Audit) -> Iterator[str]:
    yield f"# {MARKS['pass' if is_sound(audit) else 'fail']} Audit: {plain(audit.plan.name)}"
    yield f"Under the profile {plain(audit.plan.profile)}: {summary(audit)}."
    if audit.weak:
        yield "## Weak rows"
        rows = audit.plan.rows
        lines = [
            [plain(name), plain(str(rows[name].place)), one, plain(advice(one))]
            for name, found in audit.weak.items()
            for one in found
        ]
        yield _table(["Row", "At", "Stand-in", "What to do"], lines)
    if audit.mutants:
        yield from _grid(audit)
    yield "## Rows that no mutant covers"
    yield plain(", ".join(audit.uncovered), 50_000) or "None: every row was seen to fail."
    if audit.not_audited:
        yield "## Not tried against stand-ins"
        yield _table(["Row", "Why"], [[plain(name), plain(why)] for name, why in audit.not_audited.items()])


def as_markdown(audit: Audit) -> str:
    return "\n\n".join(_sections(audit)) + "\n"
