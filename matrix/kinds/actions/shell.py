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

_DID_NOT_RUN: Final = (
    rb"(?m)^(?:bash: .{1,200}: (?:command not found|No such file or directory|Permission denied|Is a directory"
    rb"|cannot execute.{0,80})|(?:[ef]?grep|rg): (?!warning:|.*binary file matches$).{1,300})$"
)
_RG_DID_NOT_RUN: Final = (
    rb"(?m)^(?:.{1,300} \(os error \d+\)$|(?:regex parse error|error: (?:Found|The) argument|error parsing glob"
    rb"|unrecognized file type|PCRE2: |the literal .* is not allowed|No files were searched).{0,300})"
)
"""Up to version 13, `rg` does not put its name before its errors."""
_LEAVES_EARLY: Final = (
    r"(?<!\|)\|&?\s*(?:head\b|(?:[ef]?grep|rg)\b[^|&]*\s-(?:[A-Za-z]*[qlm]|-quiet|-silent|-max-count))"
)
_MUST_NOT_MATCH: Final = r"(?:(?:do|then|else)\s+)?(?:!|(?:el)?if\s+[^!\s])|.*&&\s*(?:exit|false|\{)"
_NOT_SYNTAX: Final = (
    r"""(?s)<<-? *["']?(\w+).*?\n\t*\1(?=\n|$)|\\.|'[^']*'|"(?:[^"\\]|\\.)*+"|(?<!\S)#[^\n]*|(?<=[&|])\s*\n"""
)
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


def _doubts(step: ShellStep, code: int, seen: Observation) -> Iterator[str]:
    """Why a pass may not mean that the check ran."""
    run = options_of(step["shell"])["run"]
    if isinstance(run, str) and _loses_a_match(run):
        yield "a pipe into `grep -q` or `head` can count as no match when there is one; let `grep` read to the end"
    if isinstance(run, list) and len(run) > 2 and re.fullmatch(r"(.*/)?(ba)?sh", run[0]) and run[1] == "-c":
        run = run[2]
    if isinstance(run, str) and _loses_a_negation(run):
        yield "`! COMMAND` cannot fail a script unless it comes last; write `! COMMAND || exit 1`"
    if isinstance(run, str) and all(line.lstrip()[:1] in ("", "#") for line in run.split("\n")):
        yield "its script is all comment, so nothing ran; YAML's `>` joins lines, and `|` keeps them apart"
    if "stderr" in step.get("expect", {}) or _abnormal(code):
        return
    stderr = seen.named["stderr"].raw.data
    missing = re.search(_DID_NOT_RUN, stderr)
    if not missing and re.search(r"\brg\b", run if isinstance(run, str) else " ".join(run)):
        missing = re.search(_RG_DID_NOT_RUN, stderr)
    if missing:
        line = missing[0].decode(errors="replace")
        yield f"it passed although part of it did not run ({line}); mend that, or expect it in `stderr`"


async def _observe(step: ShellStep, context: Context, seen: Observation) -> None:
    code = await shell.run(step["shell"], context, seen)
    if (problem := _abnormal(code)) and not _names(step.get("expect", {}).get("exit", {}), code):
        for channel in seen.named.values():
            channel.partial = problem
        raise Inconclusive(problem)
    for why in _doubts(step, code, seen):
        seen.doubt(why)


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
