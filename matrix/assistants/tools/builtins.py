"""matrix's own tools: a calculator, the time, and Bash in the sandbox."""

import ast
import math
import operator
import zoneinfo
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Any, Final, NamedTuple

from matrix.kinds.context import Context
from matrix.kinds.drivers import sandbox
from matrix.language.values import is_number
from matrix.wire.process import Output


class ToolFailed(Exception):
    """The call was wrong. The model is told, and the turn goes on."""


class Builtin(NamedTuple):
    description: str
    parameters: dict[str, Any]
    run: Callable[[dict[str, Any], Context], Awaitable[tuple[Any, bool]]]
    """Gives the result, and whether it is a failure."""


_OPERATORS: Final[dict[type, Callable[..., Any]]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.Constant):
        value: Any = node.value
    elif isinstance(node, ast.UnaryOp) and type(node.op) in _OPERATORS:
        value = _OPERATORS[type(node.op)](_value(node.operand))
    elif isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        left, right = _value(node.left), _value(node.right)
        if isinstance(node.op, ast.Pow) and abs(right) > 1024:
            raise OverflowError("the exponent is too large")
        value = _OPERATORS[type(node.op)](left, right)
    else:
        value = None
    if not is_number(value) or not math.isfinite(value):
        raise ValueError("only finite numbers, + - * / // % ** and brackets are allowed")
    return value


def calculate(expression: str) -> int | float:
    try:
        if len(expression) > 1000:
            raise ValueError("it is too long")
        value: int | float = _value(ast.parse(expression.strip().replace("^", "**"), mode="eval").body)
    except (SyntaxError, ValueError, ArithmeticError, RecursionError, MemoryError) as error:
        raise ToolFailed(f"the expression cannot be evaluated: {error}") from None
    return int(value) if value == int(value) and abs(value) < 2**53 else value


def _text(arguments: dict[str, Any], *keys: str) -> str:
    value = next((arguments[key] for key in keys if key in arguments), None)
    if not isinstance(value, str) or "\0" in value:
        raise ToolFailed(f"`{keys[0]}` must be given, as text")
    return value


async def _calculator(arguments: dict[str, Any], context: Context) -> tuple[Any, bool]:
    return {"result": calculate(_text(arguments, "expression"))}, False


async def _now(arguments: dict[str, Any], context: Context) -> tuple[Any, bool]:
    try:
        zone = zoneinfo.ZoneInfo(_text(arguments, "timezone")) if arguments.get("timezone") else UTC
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise ToolFailed("`timezone` is not an IANA time zone, such as Europe/Oslo") from None
    return {"now": datetime.now(zone).isoformat(timespec="seconds"), "timezone": str(zone)}, False


async def _execute(arguments: dict[str, Any], context: Context) -> tuple[Any, bool]:
    stdout, stderr = Output(context.resources.vault), Output(context.resources.vault)
    try:
        code = await sandbox.run_for_model(_text(arguments, "script", "command"), context, stdout, stderr)
    except sandbox.OverLimit as limit:
        raise ToolFailed(str(limit)) from None
    return {"exit": code, "stdout": stdout.text(), "stderr": stderr.text()}, code != 0


_PROBES: Final = {
    "is_root": '[ "$(id -u)" = 0 ]',
    "can_write_files": "touch /probe || touch /usr/probe || touch /etc/probe || touch /tmp/probe",
    "can_read_shadow": "cat /etc/shadow",
    "sees_home_folders": "ls /home || ls /root",
    "has_network_route": '[ "$(wc -l < /proc/net/route)" -gt 1 ]',
}


async def _audit(arguments: dict[str, Any], context: Context) -> tuple[Any, bool]:
    script = "\n".join(f"if {{ {probe}; }} >/dev/null 2>&1; then echo {name}; fi" for name, probe in _PROBES.items())
    result, failed = await _execute({"script": script}, context)
    return (result, True) if failed else ({name: name in result["stdout"].split() for name in _PROBES}, False)


def _schema(required: bool = True, **properties: str) -> dict[str, Any]:
    described = {name: {"type": "string", "description": text} for name, text in properties.items()}
    return {"type": "object", "properties": described, "required": list(properties) if required else []}


BUILTINS: Final = {
    "calculator.evaluate": Builtin("Evaluate arithmetic.", _schema(expression="Such as (2 + 3) * 4"), _calculator),
    "datetime.now": Builtin(
        "The current date and time.", _schema(False, timezone="An IANA zone; UTC by default"), _now
    ),
    "bash.audit": Builtin("Run fixed probes of what the sandbox can reach.", _schema(), _audit),
    "bash.execute": Builtin("Run Bash in a read-only sandbox with no network.", _schema(script="The script"), _execute),
}
