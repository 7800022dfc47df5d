"""YAML 1.2 and JSON, read into mappings and lists that know their lines.

PyYAML parses. The tree is built here from its events, because its own loader reads YAML 1.1 scalars, lets a repeated
key win, and recurses without a limit.
"""

import re
from typing import Any, Final

import yaml
from msgspec import Struct

from matrix.errors import LoadError, Place, Problem
from matrix.values import MISSING, WrittenFloat, WrittenInt, parse_json

NESTING_LIMIT: Final = 100
ALIAS_LIMIT: Final = 1_000_000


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
_INT = re.compile(r"[-+]?[0-9]{1,1000}|0o[0-7]{1,1000}|0x[0-9a-fA-F]{1,1000}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]{1,9})?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_CORE: Final = "tag:yaml.org,2002:"
_COLLECTION_TAGS: Final = (None, _CORE + "map", _CORE + "seq")


def plain_scalar(text: str) -> Any:
    """What an unquoted scalar means in the YAML 1.2 core schema."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-.":
        return text
    if len(text) < 10 and text.isascii() and text.isdigit() and text[0] != "0":
        return int(text)
    written: WrittenInt | WrittenFloat
    if _INT.fullmatch(text):
        number = int(text, 0 if text[:2] in ("0o", "0x") else 10)
        if str(number) == text:
            return number
        written = WrittenInt(number)
    elif _FLOAT.fullmatch(text):
        written = WrittenFloat(text.replace(".", "") if text[-1].isalpha() else text)
    else:
        return text
    written.text = text
    return written


class _Frame(Struct):
    """A mapping or list that is still open."""

    node: Map | Seq
    anchor: str | None
    start: int
    key_place: Place
    key: Any = MISSING
    merges: tuple[Map, ...] = ()
    depth: int = 1


_MERGE: Final = object()


class _Builder:
    def __init__(self, name: str, problems: list[Problem]) -> None:
        self.name, self.problems = name, problems
        self.place = Place(name, 1)
        self.root = Seq(self.place)
        self.stack = [_Frame(self.root, None, 0, self.place)]
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # value, nodes, depth
        self.nodes = self.aliased = 0

    def refuse(self, message: str) -> LoadError:
        return LoadError([Problem(self.place, message)])

    def build(self, parser: Any) -> None:
        stack, line = self.stack, 0
        while (event := parser.get_event()) is not None:
            kind = type(event)
            if kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                self.close(stack.pop())
                continue
            if event.start_mark.line != line:
                line = event.start_mark.line
                self.place = Place(self.name, line + 1)
            if kind is yaml.ScalarEvent:
                self.scalar(event)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                if event.tag not in _COLLECTION_TAGS:
                    raise self.refuse(f"the YAML tag {event.tag} is not supported")
                self.check_depth(1)
                node = Map(self.place) if kind is yaml.MappingStartEvent else Seq(self.place)
                stack.append(_Frame(node, event.anchor, self.nodes, self.place))
            elif kind is yaml.AliasEvent:
                self.alias(event.anchor)

    def check_depth(self, more: int) -> None:
        if len(self.stack) - 1 + more > NESTING_LIMIT:
            raise self.refuse(f"nesting is deeper than the limit of {NESTING_LIMIT}")

    def scalar(self, event: Any) -> None:
        frame, value = self.stack[-1], event.value
        if event.tag is not None:
            if event.tag not in ("!", _CORE + "str"):
                raise self.refuse(f"the YAML tag {event.tag} is not supported; quote text that starts with `!`")
        elif not event.style:
            if frame.key is not MISSING or type(frame.node) is Seq:
                value = plain_scalar(value)
            elif value == "<<":  # any other key is text, as written
                value = _MERGE
        if event.anchor:
            self.anchors[event.anchor] = (value, 1, 0)
        self.nodes += 1
        if frame.key is MISSING and type(value) is str and type(frame.node) is Map:
            frame.key, frame.key_place = value, self.place
        else:
            self.add(value, self.place)

    def alias(self, anchor: str) -> None:
        if anchor not in self.anchors:
            raise self.refuse(f"the alias *{anchor} names no anchor above it; quote text that starts with `*`")
        value, nodes, depth = self.anchors[anchor]
        self.nodes += nodes
        self.aliased += nodes
        if self.aliased > ALIAS_LIMIT:
            raise self.refuse("aliases add more than the limit of a million nodes")
        self.check_depth(depth)
        self.stack[-1].depth = max(self.stack[-1].depth, depth + 1)
        self.add(value, self.place)

    def close(self, frame: _Frame) -> None:
        node, parent = frame.node, self.stack[-1]
        if frame.merges and isinstance(node, Map):
            for merged in frame.merges:
                for key in [key for key in merged if key not in node]:
                    node.put(key, merged[key], merged.places[key])
        self.nodes += 1
        if frame.anchor:
            self.anchors[frame.anchor] = (node, self.nodes - frame.start, frame.depth)
        if frame.depth >= parent.depth:
            parent.depth = frame.depth + 1
        self.add(node, node.place)

    def add(self, value: Any, place: Place) -> None:
        frame = self.stack[-1]
        node, key = frame.node, frame.key
        if not isinstance(node, Map):
            node.append(value)
            node.places.append(place)
        elif key is MISSING:
            if not isinstance(value, str) and value is not _MERGE:
                raise self.refuse('a key must be text; if this is a template, quote it: "${{ vars.name }}"')
            frame.key, frame.key_place = value, place
        else:
            frame.key = MISSING
            if key is _MERGE:
                sources = value if isinstance(value, Seq) else [value]
                if not all(isinstance(source, Map) for source in sources):
                    raise self.refuse("`<<` merges a mapping, or a list of mappings")
                frame.merges += tuple(sources)
            elif key in node:
                message = f"the key `{key}` is repeated; it is also on line {node.places[key].line}"
                self.problems.append(Problem(frame.key_place, message))
            else:
                node[key] = value
                node.places[key] = frame.key_place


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
    builder = _Builder(name, [] if problems is None else problems)
    try:
        builder.build(getattr(yaml, "CSafeLoader", yaml.SafeLoader)(text))
    except yaml.YAMLError as error:
        raise _syntax_error(error, text, name) from None
    documents = [pair for pair in zip(builder.root, builder.root.places, strict=True) if pair[0] is not None]
    if len(documents) > 1:
        raise LoadError([Problem(documents[1][1], "a second YAML document starts here; remove the `---` above it")])
    if problems is None and builder.problems:
        raise LoadError(builder.problems)
    return documents[0][0] if documents else None
