"""How services name things: the keys of ids, the noun of a route, and the files that are no data."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

_AN_ID = re.compile(r"(ids?|pk|uuid|guid|key|number|index|slug)$")
_STATIC_TYPE = re.compile(r"(image|font|video|audio)/|text/css|.*(javascript|ecmascript|wasm|font-|manifest\+json)")
_STATIC_PATH = re.compile(r"(?i).*(\.(m?js|css|map|png|jpe?g|gif|svg|ico|webp|avif|woff2?|ttf|otf)|/manifest\.json)")


def bare(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+", name)]


def is_of_an_id(name: str) -> bool:
    return bool(_AN_ID.search(bare(name)))


def thing_of(name: str) -> str:
    """`note`, of `noteId`, `note_ids` or `notes`, less the ending that a plural may change. Empty for `id` itself."""
    return re.sub(r"(ies|y|e?s|e)$", "", _AN_ID.sub("", bare(name)))


def noun_of(path: str) -> str:
    """The last part of a path that is a word."""
    return next((part for part in reversed(path.split("/")) if re.fullmatch(r"[A-Za-z_-]+", part)), "")


def is_opaque(text: str, length: int = 16) -> bool:
    """Whether it looks made by a machine."""
    return len(text) >= length and bool(re.fullmatch(r"[\w.~+/=:%|-]+", text) and re.search(r"\d|[a-z][A-Z]", text))


def is_like(name: str, glob: str) -> bool:
    """A name with brackets in it is still like itself."""
    return name == glob or fnmatchcase(name, glob)


def is_among(patterns: Iterable[str], *operations: str) -> bool:
    """Whether a list such as `public` has one of an operation's names. What stands in braces does not count."""

    def plain(text: str) -> str:
        return re.sub(r"\{[^/}]*\}", "{}", " ".join(text.split()).casefold())

    names = list(map(plain, operations))
    return any(is_like(name, pattern) for pattern in map(plain, patterns) for name in names)


def is_static(path: str, media_type: str) -> bool:
    """Whether a reply is an image, a script, a style or a font."""
    by_path = _STATIC_PATH.fullmatch(path) and "json" not in media_type.replace("manifest+json", "")
    return bool(by_path or _STATIC_TYPE.match(media_type))
