"""YAML 1.2 and JSON, read into mappings and lists that know their lines.

PyYAML parses. The tree is built here from its events, because its own loader reads YAML 1.1 scalars, lets a repeated
key win, and recurses without a limit.
"""

import re
from functools import lru_cache
from typing import Any, Final

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from matrix.language.errors import LoadError, Place, Problem
from matrix.language.values import MISSING, WrittenFloat, WrittenInt, is_number, parse_json

NESTING_LIMIT: Final = 100
ALIAS_LIMIT: Final = 1_000_000
_TOO_DEEP: Final = f"nesting is deeper than the limit of {NESTING_LIMIT}"


class Map(dict[Any, Any]):
    __slots__ = ("place", "places")

    def __init__(self, place: Place, places: dict[Any, Place] | None = None) -> None:
        self.place = place
        self.places = {} if places is None else places

    def put(self, key: Any, value: Any, place: Place) -> None:
        self[key] = value
        self.places[key] = place

    def under(self, top: "Map") -> "Map":
        """A copy with the entries of `top` laid over these."""
        merged = Map(top.place, self.places | top.places)
        merged.update(self)
        merged.update(top)
        return merged


class Seq(list[Any]):
    __slots__ = ("place", "places")

    def __init__(self, place: Place) -> None:
        self.place = place
        self.places: list[Place] = []


_WORDS: Final[dict[str, Any]] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INT: Final = r"[-+]?[0-9]{1,1000}|0o[0-7]{1,1000}|0x[0-9a-fA-F]{1,1000}"
_FLOAT: Final = r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]{1,9})?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"
_CORE: Final = "tag:yaml.org,2002:"
_COLLECTION_TAGS: Final = (None, _CORE + "map", _CORE + "seq")


@lru_cache(256)
def plain_scalar(text: str) -> Any:
    """What an unquoted scalar means in the YAML 1.2 core schema."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-.":
        return text
    if len(text) < 10 and text.isascii() and text.isdigit() and text[0] != "0":
        return int(text)
    written: WrittenInt | WrittenFloat
    if re.fullmatch(_INT, text):
        number = int(text, 0 if text[:2] in ("0o", "0x") else 10)
        if str(number) == text:
            return number
        written = WrittenInt(number)
    elif re.fullmatch(_FLOAT, text):
        written = WrittenFloat(text.replace(".", "") if text[-1].isalpha() else text)
    else:
        return text
    written.text = text
    return written


def _marks_text(scalar: Any) -> bool:
    """A lone `!` does so in `! 0755`, or before single quotes. Elsewhere it is a shell's `not`, which would be lost."""
    if scalar.tag != "!":
        return bool(scalar.tag == _CORE + "str")
    return scalar.style == "'" or (not scalar.style and is_number(plain_scalar(scalar.value)))


class _Builder:
    """It recurses, but no deeper than the limit on nesting."""

    def __init__(self, text: str, name: str, problems: list[Problem]) -> None:
        self._next = getattr(yaml, "CSafeLoader", yaml.SafeLoader)(text).get_event
        self._name, self._problems = name, problems
        self._line, self._place = 0, Place(name, 1)
        self._anchors: dict[str, Any] = {}
        self._sizes: dict[int, tuple[int, int, object]] = {}
        """By `id`: how many nodes a mapping or list has, how deep it is, and itself, so that the id stays its own."""
        self._aliased = 0

    def documents(self) -> list[tuple[Any, Place]]:
        """Those that are not empty."""
        found = []
        while (event := self._next()) is not None:
            if isinstance(event, yaml.NodeEvent):
                place = self._place_of(event)
                found.append((self._value(event, 0), place))
        return [(document, place) for document, place in found if document is not None]

    def _place_of(self, event: Any) -> Place:
        if event.start_mark.line != self._line:
            self._line = event.start_mark.line
            self._place = Place(self._name, self._line + 1)
        return self._place

    def _refuse(self, event: Any, message: str) -> LoadError:
        return LoadError([Problem(self._place_of(event), message)])

    def _value(self, event: Any, depth: int, is_key: bool = False) -> Any:
        """What begins with `event`, inside `depth` mappings and lists. A key is text, as written."""
        kind = type(event)
        if kind is ScalarEvent:
            if event.tag is not None and not _marks_text(event):
                raise self._refuse(event, f"the YAML tag {event.tag} is not supported; quote text that starts with `!`")
            value = event.value if event.style or event.tag or is_key else plain_scalar(event.value)
        elif kind is AliasEvent:
            return self._alias(event, depth)
        elif event.tag not in _COLLECTION_TAGS:
            raise self._refuse(event, f"the YAML tag {event.tag} is not supported")
        elif depth >= NESTING_LIMIT:
            raise self._refuse(event, _TOO_DEEP)
        elif kind is MappingStartEvent:
            value = self._mapping(self._place_of(event), depth + 1)
        else:
            value = self._sequence(self._place_of(event), depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _sequence(self, place: Place, depth: int) -> Seq:
        node = Seq(place)
        while type(event := self._next()) is not SequenceEndEvent:
            node.places.append(self._place_of(event))
            node.append(self._value(event, depth))
        return node

    def _mapping(self, place: Place, depth: int) -> Map:
        node = Map(place)
        merges: list[tuple[Place, Map]] = []
        while type(event := self._next()) is not MappingEndEvent:
            at = self._place_of(event)
            if type(event) is ScalarEvent and not (event.tag or event.anchor):
                key = event.value
            elif not isinstance(key := self._value(event, depth, is_key=True), str):
                raise self._refuse(event, 'a key must be text; if this is a template, quote it: "${{ vars.name }}"')
            value = self._value(self._next(), depth)
            if key == "<<" and type(event) is ScalarEvent and not (event.style or event.tag):
                merges.append((at, self._merged(event, value)))
            elif key in node:
                message = f"the key `{key}` is repeated; it is also on line {node.places[key].line}"
                self._problems.append(Problem(at, message))
            else:
                node[key], node.places[key] = value, at
        if merges:
            self._merge(node, merges)
        return node

    def _merged(self, event: Any, value: Any) -> Map:
        """What one `<<` gives. Of a list, the earlier mappings win."""
        merged = Map(self._place)
        for source in value if isinstance(value, Seq) else [value]:
            if not isinstance(source, Map):
                raise self._refuse(event, "`<<` merges a mapping, or a list of mappings")
            for key in source:
                if key not in merged:
                    merged.put(key, source[key], source.places[key])
        return merged

    def _merge(self, node: Map, merges: list[tuple[Place, Map]]) -> None:
        own = set(node)
        for at, merged in merges:
            for key in merged:
                if key not in node:
                    node.put(key, merged[key], merged.places[key])
                elif key not in own and node[key] != merged[key]:
                    message = f"an earlier `<<` gives `{key}` too; write `<<: [*a, *b]`, where the first wins"
                    self._problems.append(Problem(at, message))

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            message = f"the alias *{event.anchor} names no anchor above it; quote text that starts with `*`"
            raise self._refuse(event, message)
        nodes, deep = self._size(value := self._anchors[event.anchor])
        self._aliased += nodes
        if self._aliased > ALIAS_LIMIT:
            raise self._refuse(event, "aliases add more than the limit of a million nodes")
        if depth + deep > NESTING_LIMIT:
            raise self._refuse(event, _TOO_DEEP)
        return value

    def _size(self, value: Any) -> tuple[int, int]:
        """Its nodes and its depth, with every alias in it written out."""
        if not isinstance(value, Map | Seq):
            return 1, 0
        if id(value) not in self._sizes:
            sizes = [self._size(item) for item in ((*value, *value.values()) if isinstance(value, Map) else value)]
            nodes, depth = sum(nodes for nodes, _ in sizes), max((depth for _, depth in sizes), default=0)
            self._sizes[id(value)] = nodes + 1, depth + 1, value
        return self._sizes[id(value)][:2]


def _json_as_yaml(text: str) -> str:
    """Respell what is valid in a JSON string but not in a YAML one."""

    def respell(found: re.Match[str]) -> str:
        if found[1]:
            return f"\\U{ord(parse_json(chr(34) + found[1] + chr(34))):08x}"
        return f"\\u{ord(found[2]):04x}" if found[2] else found[0]

    pair = r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w"
    return re.sub(rf"\\\\|({pair})|([\x7f-\x9f\u2028\u2029\ufffe\uffff])", respell, text).replace("\t", " ")


def _syntax_error(error: yaml.YAMLError, text: str, name: str) -> LoadError:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        odd = re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text)
        line = text.count("\n", 0, odd.start()) + 1 if odd else 1
        return LoadError.at(name, line, "holds a control character, which YAML does not allow")
    lines = text.split("\n")
    number = min(error.problem_mark.line, len(lines) - 1)
    source, message = lines[number], f"invalid YAML: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line != number:
        message += f", {error.context} that starts on line {error.context_mark.line + 1}"
    if "\t" in source[: len(source) - len(source.lstrip())]:
        message += "; indent with spaces, not tabs"
    elif "\u00a0" in source or "\u201c" in source:
        message += "; this line has no-break spaces or curly quotes, as a word processor writes them"
    elif number and ":\u00a0" in lines[number - 1]:
        message += f"; line {number} has a no-break space after its key, as text copied from a web page does"
    elif source.startswith("```"):
        message += "; remove the Markdown fence lines"
    elif "${{" in source:
        message += '; inside {…} or […], quote a value that holds a template: "${{ vars.name }}"'
    elif re.search(r"\$\S*\[", source):
        message += '; inside {…} or […], quote a JSONPath: "$.items[0]"'
    elif "mapping values" in message:
        message += "; quote text that holds `: `"
    return LoadError.at(name, number + 1, message)


def read_yaml(text: str, name: str, problems: list[Problem] | None = None) -> Any:
    """The file's one document, or None. Repeated keys go to `problems` if it is given, and are raised otherwise."""
    if text.lstrip()[:1] in ("{", "[") and parse_json(text) is not MISSING:
        text = _json_as_yaml(text)
    repeated = [] if problems is None else problems
    try:
        documents = _Builder(text, name, repeated).documents()
    except yaml.YAMLError as error:
        raise _syntax_error(error, text, name) from None
    if len(documents) > 1:
        raise LoadError([Problem(documents[1][1], "a second YAML document starts here; remove the `---` above it")])
    if problems is None and repeated:
        raise LoadError(repeated)
    return documents[0][0] if documents else None
