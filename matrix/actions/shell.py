"""The `shell` action."""

from collections.abc import Mapping
from typing import Any, Final, NotRequired, TypedDict

from matrix.drivers import shell
from matrix.errors import Inconclusive
from matrix.expect import checks
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Action
from matrix.language.fields import SHELL
from matrix.language.shapes import Field
from matrix.observation import Observation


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


async def _observe(step: ShellStep, context: Context, seen: Observation) -> None:
    code = await shell.run(step["shell"], context, seen)
    if (problem := _abnormal(code)) and not _names(step.get("expect", {}).get("exit", {}), code):
        for channel in seen.named.values():
            channel.partial = problem
        raise Inconclusive(problem)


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
)
