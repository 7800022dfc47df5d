"""Whether two replies say the same, when times, ids and echoes of the request differ in any two."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Final
from urllib.parse import quote, quote_plus

from matrix.expect.observation import Observation
from matrix.language.values import MISSING, as_text, parse_json, to_json

Likeness = Mapping[str, object]
"""What a reply says at each of its places."""

_BY_THE_MOMENT: Final = (
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9:.]+(?:Z|[+-][0-9:]+)?)?|[0-9]{1,2}:[0-9]{2}:[0-9]{2}"
    r"|\b1[0-9]{9}(?:[0-9]{3}|\.[0-9]+)?\b"
    r"|(?<![\w+/-])(?=[\w+/-]*[0-9])[\w+/-]{16,}|[0-9]+\.[0-9]+ ?m?s\b"
)
_ECHO: Final = "\0"


def _spellings(text: str) -> set[str]:
    escaped = html.escape(text)
    entities = (escaped.replace("&#x27;", "&#39;"), escaped.replace("&#x27;", "&#39;").replace("&quot;", "&#34;"))
    return {text, escaped, *entities, quote(text, safe=""), quote(text), quote_plus(text), to_json(text)[1:-1]}


def _plain(text: str, echoes: Sequence[str]) -> str:
    for echo in echoes:
        text = re.sub(rf"(?<![^\W_]){re.escape(echo)}(?![^\W_])", _ECHO, text)
    return re.sub(_BY_THE_MOMENT, "#", text)


def leaves(value: Any, path: str = "$") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        yield f"{path} size", len(value)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{path}.{key}")
    else:
        yield path, value


def _echoes(sent: Iterable[str]) -> list[str]:
    """`sent` are the values of the request, each of which may come back."""
    return sorted({one for text in sent if text for one in _spellings(text)}, key=len, reverse=True)


def of_headers(seen: Observation, sent: Iterable[str]) -> Likeness:
    """Numbers are left out, since most of them count requests, bytes or seconds."""
    echoes = _echoes(sent)
    return {name: re.sub("[0-9]+", "#", _plain(text, echoes)) for name, text in seen.value("headers").items()}


def of(seen: Observation, sent: Sequence[str], changed: Sequence[str]) -> Likeness:
    """`changed` are the witnesses that did."""
    echoes = _echoes(sent)
    found: dict[str, object] = {"status": seen.value("status"), "changed": sorted(changed)}
    found["location"] = of_headers(seen, sent).get("location")
    if (document := parse_json(body := seen.value("body"))) is MISSING:
        words = re.findall(r"\w+", _plain(body, echoes))
        return found | {
            f"word {word}": count for word, count in Counter(re.sub(r"\w*[0-9]\w*", "#", one) for one in words).items()
        }
    return found | {
        path: value if path.endswith(" size") else _plain(as_text(value), echoes) for path, value in leaves(document)
    }


def differences(one: Likeness, other: Likeness) -> set[str]:
    return {place for place in one.keys() | other.keys() if one.get(place) != other.get(place)}
