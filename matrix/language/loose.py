"""Reading documents that others wrote, in which any value may be of any type."""

from typing import Any

from matrix.language.values import as_text


def words(value: Any) -> str:
    """Any value as trimmed text; nothing as empty text."""
    return "" if value is None else as_text(value).strip()


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def texts(value: Any) -> list[str]:
    return [text for item in listed(value) if (text := words(item))]


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def is_unwieldy(value: Any, depth: int = 40, size: int = 100_000) -> bool:
    """Whether a value is too deep or too large to write into a matrix file."""
    level = [value]
    for _ in range(depth):
        inner: list[Any] = []
        for item in level:
            inner += item.values() if isinstance(item, dict) else item if isinstance(item, list) else []
            if len(inner) > size:
                return True
        level, size = inner, size - len(inner)
    return bool(level)
