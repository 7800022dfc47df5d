"""The second reading of a template's text, for checks that something is not there.

`--var id=7` is text, so the number 7 would get past such a check by its type alone.
"""

import re
from typing import Any, Final

from matrix.values import Untyped, parse_json

_SCALAR: Final = r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?|true|false|null"
_INDEX: Final = r"0|-?[1-9][0-9]{0,8}"
_LITERAL: Final = r"""((?:==|[<>]=?|\[)\s*)?('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?=\s*(==|[<>\]])?)"""


def retyped(operand: Any) -> Any:
    """With each template's text as the number, flag or null that it spells."""
    if isinstance(operand, Untyped) and re.fullmatch(_SCALAR, operand):
        return parse_json(operand)
    if isinstance(operand, dict):
        return {key: retyped(item) for key, item in operand.items()}
    return [retyped(item) for item in operand] if isinstance(operand, list) else operand


def _unquoted(found: re.Match[str]) -> str:
    before, literal, after = found.groups("")
    if before.startswith("["):
        spelling = _INDEX if after == "]" else ""
    else:
        spelling = _SCALAR if before or after in ("==", "<", ">") else ""
    return before + literal[1:-1] if spelling and re.fullmatch(spelling, literal[1:-1]) else found[0]


def retyped_path(path: str) -> str:
    """The same for the indexes and comparisons of a JSONPath. Not under `!`, where a wrong type selects more."""
    if not isinstance(path, Untyped) or re.search(r"!\s*\(", path):
        return path
    return re.sub(_LITERAL, _unquoted, path)
