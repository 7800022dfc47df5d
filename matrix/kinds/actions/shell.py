"""The `shell` action."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, Final, NotRequired, TypedDict

from matrix.expect import checks
from matrix.expect.observation import Observation
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Action
from matrix.kinds.drivers import shell
from matrix.kinds.drivers.command import options_of
from matrix.language.errors import Inconclusive
from matrix.language.fields import SHELL
from matrix.language.shapes import Field

_ASKS: Final = r"(?:!|(?:/\S*/)?test|\[\[?|if|elif)(?![^\s(])"
_ASKS_AS_A_COMMAND: Final = rf"(?:^|[&|(){{`]|\b(?:then|do|else|while|until|time|command)\s)\s*(?:\w+=\S*\s+)*{_ASKS}"
_LEAVES_EARLY: Final = (
    r"(?<!\|)\|&?\s*(?:head\b|(?:[ef]?grep|rg)\b[^|&]*\s-(?:[A-Za-z]*[qlm]|-quiet|-silent|-max-count))"
)
_MUST_NOT_MATCH: Final = r"(?:(?:do|then|else)\s+)?(?:!|(?:el)?if\s+[^!\s])|.*&&\s*(?:exit|false|\{)"
_NOT_SYNTAX: Final = (
    r"""(?s)<<-? *["']?(\w+).*?\n\t*\1(?=\n|$)|\\.|'[^']*'|"(?:[^"\\]|\\.)*+"|(?<!\S)#[^\n]*|(?<=[&|])\s*\n"""
)
_CHAIN_IS_USED: Final = r"\|\||\b(?:if|elif|while|until)\s|[(&]\s*$|\(|&&\s*(?:exit|false|return|break|continue|\{)"
_NOT_LOST: Final = r"(?:then|do|else|elif)\b|[})]|.*\$\?"
"""What may follow a command whose exit code is used."""


class ShellStep(TypedDict):
    shell: str | list[str] | Mapping[str, Any]
    expect: NotRequired[Mapping[str, Any]]


def _abnormal(code: int) -> str | None:
    """An exit code that says the command never did its work."""
    if code in (126, 127):
        return f"exit code {code}: a command {'could not be run' if code == 126 else 'was not found'}"
    return f"exit code {code}: a command was killed by signal {code - 128}" if 128 < code < 160 else None


def _names(matcher: Mapping[str, Any], code: int) -> bool:
    operands = [matcher[name] for name in ("is", "equals", "in") if name in matcher]
    return any(code in (operand if isinstance(operand, list) else [operand]) for operand in operands)


def _commands(script: str) -> list[str]:
    """Without their quoted text and comments."""
    bare = re.sub(_NOT_SYNTAX, lambda found: "$?" if "$?" in found[0] else " ", script)
    return [command for part in re.split(r"[;\n]", bare) if (command := part.strip()) not in ("", "fi", "esac")]


def _loses_a_match(script: str) -> bool:
    """A reader that leaves at its first match kills the writer, and under `pipefail` that reads as no match."""
    return any(re.match(_MUST_NOT_MATCH, one) and re.search(_LEAVES_EARLY, one) for one in _commands(script))


def _loses_a_negation(script: str) -> bool:
    """`bash -e` goes on after a `! command` that fails, so only the last one of a script counts."""
    return any(
        re.match(r"(?:do\s+|then\s+)?!\s", command) and "||" not in command and not re.match(_NOT_LOST, following)
        for command, following in pairwise(_commands(script))
    )


def _chains(script: str) -> Iterator[list[str]]:
    """Each `a && b` whose failure `bash -e` goes on after, which is any but the last."""
    for command, following in pairwise(_commands(script)):
        if "&&" in command and not re.search(_CHAIN_IS_USED, command) and not re.match(_NOT_LOST, following):
            bare = re.sub(r"\[\[.*?\]\]", "[", re.sub(r"^(do|then|else)\s", "", command))
            yield [part.strip() for part in bare.split("&&")]


def _loses_a_check(chain: list[str]) -> bool:
    """`[ … ] && ACTION` is a condition, and a `cd` that fails says so in stderr."""
    is_a_condition = re.match(_ASKS, chain[0]) and not re.match(rf"{_ASKS}|(grep|diff|cmp)\b", chain[-1])
    return len(chain) > 1 and not is_a_condition and not all(re.match(r"(cd|mkdir)\b", one) for one in chain[:-1])


def _takes_an_error_for_a_no(script: str, expect: Mapping[str, Any], code: int) -> bool:
    """Whether a command that could not do its work would look like one that found nothing."""
    commands = _commands(script)
    asks = any(re.search(_ASKS_AS_A_COMMAND, one) or re.match(_MUST_NOT_MATCH, one) for one in commands)
    in_a_pipe = code != 0 and any(re.search(r"(?<!\|)\|(?!\|)", one) for one in commands)
    excused = "stdout" in expect and any("||" in one for one in commands)
    return asks or in_a_pipe or excused or any(_chains(script)) or bool(re.search(rf"\$\(\s*{_ASKS}", script))


def _doubts(step: ShellStep, code: int, seen: Observation) -> Iterator[tuple[str, str]]:
    """Why a pass may not mean that the check ran, and the subject of that gap."""
    run, expect = options_of(step["shell"])["run"], step.get("expect", {})
    if isinstance(run, str) and _loses_a_match(run):
        why = "a pipe into `grep -q` or `head` can count as no match when there is one; let `grep` read to the end"
        yield why, "a pipe that ends early"
    if isinstance(run, list) and len(run) > 2 and re.fullmatch(r"(.*/)?(ba|da|z)?sh", run[0]):
        run = next((script for option, script in pairwise(run) if re.fullmatch(r"-[a-z]*c", option)), run)
    if not isinstance(run, str):
        return
    if _loses_a_negation(run):
        yield "`! COMMAND` cannot fail a script unless it comes last; write `! COMMAND || exit 1`", "a `!` that is lost"
    if any(map(_loses_a_check, _chains(run))):
        why = "in `A && B`, a failure of A cannot fail a script unless that comes last; put each on its own line"
        yield why, "an `&&` that is lost"
    if all(line.lstrip()[:1] in ("", "#") for line in run.split("\n")):
        yield "its script is all comment, so nothing ran; YAML's `>` joins lines, and `|` keeps them apart", "comments"
    if "stderr" not in expect and seen.named["stderr"].raw.data.strip() and _takes_an_error_for_a_no(run, expect, code):
        why = "its script wrote to stderr, so a command that could not run may have counted as a no"
        yield f"{why}; see it with --debug, and mend that or expect it in `stderr`", "stderr"


async def _observe(step: ShellStep, context: Context, seen: Observation) -> None:
    code = await shell.run(step["shell"], context, seen)
    if (problem := _abnormal(code)) and not _names(step.get("expect", {}).get("exit", {}), code):
        for channel in seen.named.values():
            channel.partial = problem
        raise Inconclusive(problem)
    for why, subject in _doubts(step, code, seen):
        seen.doubt(why, subject)


ACTION: Final = Action(
    value=Field(SHELL, "Run a command"),
    observe=_observe,
    checks={
        "exit": checks.of_code("exit", "the exit code", "By default 0; a list means one of"),
        "stdout": checks.of_text("stdout", "Without one final newline", exact="stdout bytes"),
        "stderr": checks.of_text("stderr", "Without one final newline", exact="stderr bytes"),
        "json": checks.JSON,
    },
    default=lambda expect: {"exit": {"is": 0}},
    text="stdout",
    scripts=True,
)
