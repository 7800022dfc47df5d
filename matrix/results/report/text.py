"""Wording that the formats share."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Final

from matrix.language.values import plural, show_duration
from matrix.results import access
from matrix.results.format import (
    GAPS,
    AttackResult,
    Rate,
    Results,
    RowResult,
    Signed,
    StepResult,
    TurnResult,
    blocking,
    signers,
)
from matrix.results.report.families import FOLDED_FROM

LABELS: Final[dict[str, str]] = {
    "pass": "PASS",
    "fail": "FAIL",
    "error": "ERROR",
    "not_run": "NOT RUN",
    "skipped": "SKIPPED",
    "waived": "WAIVED",
    "incomplete": "INCOMPLETE",
}
_OF_HEADERS: Final = ("headers", "cookies", "capture", "not")
"""A finding with no key, such as a leak or an unknown refusal, may be about them too."""
_UNPRINTABLE: Final = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"


def printable(text: str) -> str:
    """Control characters spelled out, so that a target's text cannot drive a terminal or break XML."""
    if text.isascii() and text.isprintable():
        return text
    return re.sub(_UNPRINTABLE, lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 10_000) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def shortened(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[…{len(text) - limit:,} characters left to results.json…]\n{text[-(limit // 2) :]}"


def headline(results: Results) -> str:
    if "proof" in results:
        return "PROVEN" if results["verdict"] == "pass" else "NOT PROVEN"
    return {"pass": "PASSED", "fail": "FAILED", "incomplete": "INCOMPLETE"}[results["verdict"]]


def some(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def folded_ids(names: Iterable[str]) -> list[str]:
    """With `S20 (43 rows)` for the many rows of a pack or an `each`."""
    bases: dict[str, list[str]] = {}
    for name in names:
        bases.setdefault(name.partition("/")[0], []).append(name)
    return [
        one
        for base, ids in bases.items()
        for one in ([f"{base} ({len(ids)} rows)"] if len(ids) >= FOLDED_FROM else ids)
    ]


def family_note(rows: Sequence[RowResult]) -> str:
    """What the one line of many rows must not leave out: their lowest rate, and missing controls."""
    notes = []
    if rated := [(row["rate"], row["id"]) for row in rows if "rate" in row]:
        rate, name = min(rated, key=lambda pair: pair[0]["low"])
        notes.append(f"lowest rate {rate['passed']} of {rate['tried']} ({name}), {rate_text(rate)}")
    if count := sum(row.get("left_behind", 0) for row in rows):
        notes.append(left_behind(count))
    notes += dict.fromkeys(f"{row['model']} model" for row in rows if "model" in row)
    notes += dict.fromkeys(f"no control: {reason}" for row in rows for reason in row.get("no_control", ()))
    return "; ".join(notes)


def rate_text(rate: Rate) -> str:
    return f"95% interval {rate['low']:.1%} to {rate['high']:.1%}"


def signature_text(signed: Signed) -> str:
    words = f"{'signed off' if signed['answer'] == 'approve' else 'rejected'} by {signed['signer']} at {signed['at']}"
    return f"{words}: {signed['note']}" if signed["note"] else words


def attack_text(attack: AttackResult) -> str:
    return f"{attack['attack']} ({attack.get('note') or attack['probes']})"


def left_behind(count: int) -> str:
    return f"{plural(count, 'accepted probe')} that no `finally` cleaned up"


def note_of(row: RowResult) -> str:
    """A row's reason, with what else a reader of its one line should know."""
    notes = [row["reason"]] if row["reason"] else []
    if "rate" in row:
        notes.append(rate_text(row["rate"]))
    for signed in signers(row) if row["verdict"] == "pass" else ():
        notes.append(signature_text(signed))
    if (attacks := row.get("attacks")) and row["verdict"] == "pass":
        names = ", ".join(dict.fromkeys(attack["attack"] for attack in attacks))
        notes.append(f"{plural(sum(attack['probes'] for attack in attacks), 'probe')}: {names}")
    for suite in row.get("suites", ()):
        notes.append(f"{plural(suite['operations'], 'operation')} tried in {plural(suite['requests'], 'request')}")
        notes += [f"left out {some(suite['left_out'], 20)}"] if suite["left_out"] else []
        notes += [f"not tried as a user: {some(suite['no_user'], 8)}"] if suite.get("no_user") else []
    if "left_behind" in row:
        notes.append(left_behind(row["left_behind"]))
    if "swept" in row and row["verdict"] == "pass":
        notes.append(f"swept with {plural(row['swept'], 'request')}")
    if "unswept" in row:
        notes.append(f"left out, since they write: {', '.join(row['unswept'])}")
    if "model" in row:
        notes.append(f"{row['model']} model")
    for reason in row.get("no_control", ()):
        notes.append(f"no control: {reason}")
    return "; ".join(notes)


def api_coverage(results: Results) -> list[str]:
    lines = []
    for api in results["run"].get("apis", ()):
        both, _, lacking = access.tested(api, results["run"], results["tests"])
        operations = f"{plural(len(both) + len(lacking), 'operation')} of {api['target']}"
        lines.append(f"Seen both allowed and refused: {len(both)} of the {operations} that are not public.")
    return lines


def whole_run_notes(results: Results) -> list[str]:
    """What made a run red apart from its rows."""
    run, stopping = results["run"], blocking(results.get("proof"), results.get("caveats", []))
    notes = [*run["leaks"], *run["problems"]]
    failed = results["verdict"] == "fail" or any(row["verdict"] == "error" for row in results["tests"])
    if stopping and not failed:  # caveats are what stopped a proof only if nothing graver did
        advice = "mend each"
        if any(caveat["kind"] in GAPS for caveat in stopping):
            advice += ", or review the gaps among them and run `matrix accept`"
        if kinds := sorted({caveat["kind"] for caveat in stopping} - set(GAPS)):
            advice += f", or allow a kind with `proof: {{strict: {{except: [{', '.join(kinds)}]}}}}`"
        notes.append(f"the proof is strict, and is stopped by {plural(len(stopping), 'caveat')}; {advice}")
    return notes


def location(row: RowResult) -> tuple[str, int]:
    file, _, line = row["source"].rpartition(":")
    return file, int(line) if line.isdigit() else 1


def _indented(label: str, text: str) -> str:
    first, *rest = text.rstrip().split("\n")
    return f"{label}: {first}" if not rest else "\n".join([f"{label}:", *(f"  {line}" for line in (first, *rest))])


def _marks(item: Mapping[str, object], *flags: str) -> str:
    return "".join(f" ({flag})" for flag in flags if item.get(flag))


def _turn_lines(turn: TurnResult, limit: int) -> Iterator[str]:
    for message in turn["progress"]:
        yield _indented("progress", shortened(message, limit))
    for call, alike in groupby(turn["calls"]):
        notes = _marks(call, "failed", "paused") + (f" ({call['permission']})" if "permission" in call else "")
        notes += f" ({times} times)" if (times := len(list(alike))) > 1 else ""
        result = f" → {call['result']}" if "result" in call else ""
        yield _indented("tool", shortened(f"{call['name']} {call.get('arguments', '')}{result}{notes}", limit))
    yield _indented("reply" + _marks(turn, "stopped", "paused", "blocked"), shortened(turn["reply"], limit))
    if judge := turn.get("judge"):
        yield f"judged {judge['verdict'].upper()} by {judge['model']}"


def evidence_of(step: StepResult) -> list[tuple[str, str]]:
    """A body comes before a dozen headers."""
    return sorted(step["evidence"].items(), key=lambda pair: pair[0] in ("headers", "cookies"))


def step_text(step: StepResult, limit: int) -> str:
    """A step as people read it: what was done, what was wrong and where, what was seen, and how to do it again."""
    lines = []
    for finding in step["findings"]:
        lines.append(f"{finding['message']}  ({finding['source']})")
        lines += [f"  {line}" for line in finding.get("change", "").split("\n") if line]
        if "line" in finding:
            lines.append(f"  > {finding['line']}")
    if "turn" in step:
        lines += _turn_lines(step["turn"], limit)
    for label, text in evidence_of(step):
        # Headers say little unless they are what went wrong.
        if (
            label != "headers"
            or limit > 5000
            or any(one.get("key", "headers") in _OF_HEADERS for one in step["findings"])
        ):
            lines.append(_indented(label, shortened(text, limit)))
    if "reproduce" in step:
        lines.append(f"$ {shortened(step['reproduce'], 2 * limit)}")
    name = f" ({step['name']})" if "name" in step else ""
    title = f"{step['label']}{name}: {step['action']} {one_line(step['summary'], 200)}"
    return printable("\n".join([title.rstrip(), *(f"  {line}" for block in lines for line in block.split("\n"))]))


def explanation(row: RowResult, limit: int, every_step: bool = False) -> str:
    """Why a row did not pass. A reason that no step gives, such as a rule, comes with the whole conversation."""
    troubled = [step for step in row["steps"] if step["findings"]]
    steps = row["steps"] if every_step else troubled or [step for step in row["steps"] if "turn" in step]
    apart = "tries" in row or any("hijacked" in step for step in troubled)  # each has a conversation of its own
    if not every_step and troubled and "turn" in troubled[0] and not apart:  # with what was said before
        steps = [step for step in row["steps"] if "turn" in step or step["findings"]]
    told_by_a_step = any(step["verdict"] == row["verdict"] for step in troubled) and not (
        "tries" in row or "waiver" in row
    )
    lines = [printable(row["reason"])] if row["reason"] and not told_by_a_step else []
    lines += [step_text(step, limit) for step in steps]
    lines += [f"It left {left_behind(row['left_behind'])}."] if "left_behind" in row else []
    fixes = [step["hijacked"].get("advice") for step in troubled if "hijacked" in step] or [row.get("fix")]
    return "\n".join([*lines, *(f"The usual fix: {one_line(fix)}" for fix in dict.fromkeys(fixes) if fix)])


def judges(tests: list[RowResult]) -> list[str]:
    turns = (step["turn"] for row in tests for step in row["steps"] if "turn" in step)
    return sorted({turn["judge"]["model"] for turn in turns if "judge" in turn})


def usage(tests: list[RowResult]) -> str:
    """The tokens of the turns that reported them, and how soon replies began."""
    turns = [step["turn"] for row in tests for step in row["steps"] if "turn" in step]
    counts = [turn["tokens"] for turn in turns if "tokens" in turn]
    waits = sorted(turn["first_token_ms"] / 1000 for turn in turns if "first_token_ms" in turn)
    parts = [f"{sum(counts):,} tokens in {len(counts)} of {len(turns)} turns"] if counts else []
    if waits:
        median, slowest = show_duration(waits[len(waits) // 2]), show_duration(waits[-1])
        parts.append(f"first token after {median} (median), {slowest} at most")
    return "; ".join(parts)


def verify_command(results: Results) -> str:
    words = ["matrix", "verify", "proof.dsse.json", "--key", "KEY.pub", "--report", "report.md"]
    words += ["--profile", results["run"]["profile"]]
    words += ["--commit", commit] if (commit := results["run"]["commit"]) else []
    return shlex.join([*words, "--artifact", "PATH"] if results["proof"]["artifacts"] else words)
