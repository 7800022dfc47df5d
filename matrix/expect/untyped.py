"""The second reading of a template's text, for checks that something is not there.

`--var id=7` is text, so the number 7 would get past such a check by its type alone.
"""

import re
from typing import Any, Final

from matrix.language.values import Untyped, parse_json

_SCALAR: Final = r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?|(?ai:true|false|null)"
_INDEX: Final = r"0|-?[1-9][0-9]{0,8}"
_MIXED_UP_TO: Final = 8
"""Each literal doubles the readings of a path, so further ones are only retyped along with all the others."""
_LITERAL: Final = r"""((?:==|[<>]=?|\[)\s*)?('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?=\s*(==|[<>\]])?)"""


def retyped(operand: Any) -> Any:
    """With each template's text as the number, flag or null that it spells."""
    if isinstance(operand, Untyped) and re.fullmatch(_SCALAR, operand):
        return parse_json(operand.lower())
    if isinstance(operand, dict):
        return {key: retyped(item) for key, item in operand.items()}
    return [retyped(item) for item in operand] if isinstance(operand, list) else operand


def _spells_a_value(found: re.Match[str]) -> bool:
    before, literal, after = found.groups("")
    if before.startswith("["):
        return after == "]" and bool(re.fullmatch(_INDEX, literal[1:-1]))
    return bool((before or after in ("==", "<", ">")) and re.fullmatch(_SCALAR, literal[1:-1]))


def retyped_paths(path: str) -> list[str]:
    """Each other reading of a JSONPath's indexes and comparisons. None under `!`, where a wrong type selects more."""
    if not isinstance(path, Untyped) or re.search(r"!\s*\(", path):
        return []
    literals = [found.span(2) for found in re.finditer(_LITERAL, path) if _spells_a_value(found)]
    readings: list[str] = [path]
    for count, (start, end) in enumerate(reversed(literals), 1):
        bases = readings if count <= _MIXED_UP_TO else readings[-1:]
        readings += [text[:start] + text[start + 1 : end - 1].lower() + text[end:] for text in bases]
    return readings[1:]
