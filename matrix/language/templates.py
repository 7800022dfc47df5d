"""`${{ … }}` templates.

Only a matrix file's own text is ever parsed into a Template. Values are put in place and never parsed again, so text
from a target or a data file cannot be expanded.
"""

import re
from collections import ChainMap, defaultdict
from collections.abc import Callable, Mapping
from typing import Any, Final, NamedTuple
from urllib.parse import quote

from msgspec import Struct, field

from matrix.language.errors import Inconclusive, Place, nearest
from matrix.language.files import SIZE_LIMIT
from matrix.language.filters import FILTERS, UrlEncoded, plain
from matrix.language.reader import Map
from matrix.language.values import as_text, made_up_word, to_json

ROOTS: Final = (
    *("vars", "secrets", "env", "ports", "artifacts", "needs", "witnesses", "models"),
    *("row", "run", "turn", "args", "user", "users", "private", "fresh", "suite"),
)
PARAMETER: Final = "#"
"""Joins a flow's parameter to a mark of its value, so that each use of the flow has a var of its own."""
_TOKEN = re.compile(r"\$\$\{\{|\$\{\{(.*?)\}\}|\$\{\{", re.DOTALL)
_NAME = re.compile(r"[\w@/-]+(\.[\w@/ -]*[\w@/-])*")


class Ref(NamedTuple):
    root: str
    path: tuple[str, ...]
    filters: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ".".join((self.root, self.path[0].partition(PARAMETER)[0], *self.path[1:])).rstrip(".")


class Undefined(Inconclusive):
    """A template names something that has no value."""

    def __init__(self, ref: Ref) -> None:
        super().__init__(f"`{ref}` has no value")
        self.ref = ref


Escape = Callable[[str, Any, bool], str]
"""Appends a value to the text so far. The flag says that the value came from outside the matrix files."""


def as_is(before: str, value: Any, foreign: bool) -> str:
    return before + as_text(value)


class Body(str):
    """The text of a raw body, which remembers its pieces until its content type says how to escape the values."""

    pieces: list[tuple[str, bool]]
    """Each with whether a template gave it."""


def in_body(before: str, value: Any, foreign: bool) -> str:
    return before + as_text(value)


def in_regex(before: str, value: Any, foreign: bool) -> str:
    return before + re.escape(as_text(value))


def in_jsonpath(before: str, value: Any, foreign: bool) -> str:
    outside = re.sub(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", "", before)
    if opened := re.search(r"""['"]""", outside):
        inner = to_json(as_text(value))[1:-1]
        return before + (inner if opened[0] == '"' else inner.replace('\\"', '"').replace("'", "\\'"))
    if re.search(r"[\w.]$", before):  # a member name, or part of one
        if re.fullmatch(r"[A-Za-z_]\w*" if before.endswith(".") else r"\w+", as_text(value)):
            return before + as_text(value)
        stem, _, begun = before.rpartition(".")
        if stem and re.fullmatch(r"\w*", begun):
            return f"{stem}{'.' if stem.endswith('.') else ''}[{to_json(begun + as_text(value))}]"
    return before + to_json(value)


def in_graphql(before: str, value: Any, foreign: bool) -> str:
    text = as_text(value)
    if '"' in re.sub(r'"(?:[^"\\]|\\.)*"|#.*', "", before):
        return before + to_json(text)[1:-1]
    return before + (to_json(text) if foreign and not re.fullmatch(r"[\w.-]+", text) else text)


def in_path(before: str, value: Any, foreign: bool) -> str:
    """The file's own values are sent as written, for traversal tests. Any other stays within its segment,
    unless it is a link that begins the path or carries it on."""
    text = as_text(value)
    if isinstance(value, UrlEncoded):
        return before + text
    if "?" in before or (foreign and before.endswith("/")):
        return before + quote(text, safe="", errors="replace")
    if foreign and before and not (before[-1].isalnum() and text.startswith(("/", "?"))):
        return before + re.sub(r"[/?\\]", lambda found: quote(found[0], safe=""), text)
    return before + text


def _names_a_parent(before: str, ref: Ref, value: Any, following: str | Ref) -> bool:
    """As `/users/ID` does with an empty id. A link to the root, or a tool's argument, may well mean "here"."""
    if not (before.endswith("/") and "?" not in before and isinstance(following, str) and following[0] in "/?"):
        return False
    return value == ".." or (value in ("", ".") and before != "/" and ref.root != "args")


def parse(text: str) -> list[str | Ref]:
    parts: list[str | Ref] = []
    literal, position = "", 0
    for found in _TOKEN.finditer(text):
        literal += text[position : found.start()]
        position = found.end()
        if found[0] == "$${{":
            literal += "${{"
            continue
        if found[1] is None:
            raise ValueError("has a `${{` that is never closed; write `$${{` for a literal one")
        name, *filters = (piece.strip() for piece in found[1].split("|"))
        root, *path = name.split(".")
        if not _NAME.fullmatch(name):
            raise ValueError(f"has the template `{found[0]}`, but a template holds one name, such as vars.project")
        if root not in ROOTS:
            raise ValueError(f"has the template `{found[0]}`, but there is no `{root}`{nearest(root, ROOTS)}")
        for one in (one for one in filters if one not in FILTERS):
            hint = nearest(one, FILTERS) or f"; there are {', '.join(FILTERS)}"
            raise ValueError(f"has the template `{found[0]}`, but there is no filter `{one}`{hint}")
        if name == "fresh":
            path = [""]
        if not path or (root == "fresh" and name != root):
            raise ValueError(f"has the template `{found[0]}`, which needs {'no' if path else 'a'} name after `{root}.`")
        parts += [literal, Ref(root, tuple(path), tuple(filters))]
        literal = ""
    return [part for part in (*parts, literal + text[position:]) if part != ""]


class Template:
    __slots__ = ("escape", "finish", "parts", "place", "source")

    def __init__(
        self, source: str, parts: list[str | Ref], place: Place, escape: Escape, finish: Callable[[Any], Any]
    ) -> None:
        self.source, self.parts, self.place, self.escape, self.finish = source, parts, place, escape, finish

    def __str__(self) -> str:
        return self.source

    @property
    def refs(self) -> list[Ref]:
        return [part for part in self.parts if isinstance(part, Ref)]

    def sample(self) -> str:
        """The text with a harmless value in each gap, to check its syntax before any value is known."""
        text = ""
        for part in self.parts:
            text = text + part if isinstance(part, str) else self.escape(text, 0, False)
        return text

    def outline(self, scope: "Scope") -> str:
        """The text with `{NAME}` for each value that came from outside the matrix files."""
        text = ""
        for part in self.parts:
            if isinstance(part, str):
                text += part
            elif scope.is_foreign(part):
                inner = None if part.filters else scope.written(part)
                text += inner.outline(scope) if isinstance(inner, Template) else f"{{{str(part).rpartition('.')[2]}}}"
            else:
                text += as_text(scope.get(part))
        return text

    def render(self, scope: "Scope") -> Any:
        first = self.parts[0]
        value: Any = ""
        if len(self.parts) == 1 and isinstance(first, Ref):
            value = scope.get(first)
            if self.escape is in_regex and scope.is_foreign(first):
                value = in_regex("", value, True)
        elif self.escape is in_body:
            values = [(scope.get(part), True) if isinstance(part, Ref) else (part, False) for part in self.parts]
            pieces = [(as_text(one), given and not isinstance(one, UrlEncoded)) for one, given in values]
            value = Body("".join(text for text, _ in pieces))
            value.pieces = pieces
        else:
            for part, following in zip(self.parts, [*self.parts[1:], "/"], strict=True):
                if isinstance(part, str):
                    value += part
                else:
                    given, foreign = scope.get(part), self.escape in (in_path, in_graphql) and scope.is_foreign(part)
                    if foreign and self.escape is in_path and _names_a_parent(value, part, given, following):
                        raise Inconclusive(
                            f'{self.place}: `{part}` is "{given}", so `{self.source}` would name another resource'
                        )
                    value = self.escape(value, given, foreign)
                if len(value) > SIZE_LIMIT:
                    raise Inconclusive(f"{self.place}: `{self.source}` expands to more than 64 MiB")
        try:
            return self.finish(value)
        except ValueError as error:
            raise Inconclusive(f"{self.place}: the value of `{self.source}` {error}") from None


def split_need(path: tuple[str, ...], ids: Mapping[str, Any]) -> tuple[str, ...]:
    """A `needs.…` path with the row's id as its first item: ids may hold dots themselves."""
    for end in range(len(path) - 1, 1, -1):
        if (row := ".".join(path[:end])) in ids:
            return (row, *path[end:])
    return path


class Scope(Struct, eq=False):
    """The values that templates can name."""

    roots: Mapping[str, Mapping[str, Any]]
    captures: Mapping[str, Any] = field(default_factory=dict)
    derived: Callable[[Any, Any], None] = lambda source, made: None
    """Is told what filters made of a value, which may be a secret."""

    def extended(self, captures: dict[str, Any] | None = None, **roots: Mapping[str, Any]) -> "Scope":
        known = ChainMap(captures, self.captures) if captures else self.captures  # type: ignore[arg-type]
        return Scope({**self.roots, **roots}, known, self.derived)

    def anew(self) -> "Scope":
        """For one request: `fresh` is a new word, and the same wherever that request or its step has it."""
        return self.extended(fresh=defaultdict(made_up_word))

    def get(self, ref: Ref) -> Any:
        captured = ref.root == "vars" and ref.path[0] in self.captures
        value: Any = self.captures if captured else self.roots.get(ref.root, {})
        for key in split_need(ref.path, value) if ref.root == "needs" else ref.path:
            if isinstance(value, Template):
                value = value.render(self)
            try:
                value = value[int(key) if isinstance(value, list) else key]
            except (LookupError, TypeError, ValueError):
                raise Undefined(ref) from None
        value = self.render(value) if ref.root == "vars" and not captured else value
        return self.filtered(value, ref)

    def filtered(self, value: Any, ref: Ref) -> Any:
        if not ref.filters:
            return value
        made = value
        try:
            for name in ref.filters:
                made = FILTERS[name](made)
            made = plain(made)
        except ValueError as error:
            raise Inconclusive(f"`{ref}` cannot go through `{' | '.join(ref.filters)}`: {error}") from None
        self.derived(value, made)
        return made

    def written(self, ref: Ref) -> Any:
        """What the matrix files give a var, before its templates are filled in."""
        plain = ref.root == "vars" and len(ref.path) == 1 and ref.path[0] not in self.captures
        return self.roots["vars"].get(ref.path[0]) if plain else None

    def is_foreign(self, ref: Ref) -> bool:
        """Whether the value came from outside the matrix files: from a target, a model or a secret."""
        if ref.root != "vars":
            return ref.root in ("needs", "secrets", "args", "user", "users", "private", "fresh")
        if ref.path[0] in self.captures:
            return True
        value = self.roots["vars"].get(ref.path[0])
        return isinstance(value, Template) and any(map(self.is_foreign, value.refs))

    def render(self, value: Any) -> Any:
        if isinstance(value, (str, int)):
            return value
        if isinstance(value, Template):
            return value.render(self)
        if isinstance(value, dict):
            filled = Map(value.place, value.places) if isinstance(value, Map) else {}
            for key, item in value.items():
                name = key.render(self) if isinstance(key, Template) else key
                if name in filled:
                    raise Inconclusive(f"the key `{key}` repeats another once its template is filled in")
                filled[name] = self.render(item)
            return filled
        if isinstance(value, list):
            return [self.render(item) for item in value]
        return tuple(map(self.render, value)) if type(value) is tuple else value
