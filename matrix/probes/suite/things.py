"""The things that a suite made, the texts that it wrote, and which values of a request name those things."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Final, NamedTuple
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from matrix.engine.outcome import Outcome
from matrix.expect.likeness import SIZE, leaves
from matrix.language.graphql import asked_by
from matrix.language.loose import is_unwieldy, mapping
from matrix.language.names import is_of_an_id, is_opaque, noun_of, thing_of, words_of
from matrix.language.types import Request
from matrix.language.values import as_text
from matrix.probes import places
from matrix.probes.places import Place
from matrix.probes.swapping import TELLING, is_a_time, texts_in
from matrix.secrets.names import CSRF

NAMES: Final = ("name", "slug", "username", "login", "handle")
"""The fields that may hold an id which the client chose."""
IN_PATH: Final = "the end of its path"
_LOCATION: Final = "its Location"
_VERBS: Final = ("create", "add", "insert", "new", "upsert", "make", "one")
_A_CHOICE = re.compile(
    r"(?i)(stat(e|us)|type|kind|role|visibility|permission|mode|priority|event|scope|action|unit)s?$"
)
_A_WORD = re.compile(r"[A-Za-z_.:/-]+")
_A_CODE = re.compile(r"(?m)(?:^|/)([A-Za-z0-9]{20,}|(?=[\w-]*[A-Z])[\w-]{20,})(?=$|[/?#])")
_IN_A_QUERY = re.compile(r'(\w+)\s*:\s*(?:"([^"\\]+)"|([0-9]+))')
_KNOWN_LIMIT: Final = 200_000
_LEAF_LIMIT: Final = 400


class Named(Struct, frozen=True):
    """A value of a request that names a thing."""

    place: Place
    thing: "Thing"
    key: str
    """Which of the thing's ids it is."""
    within: str = ""
    """In the text of a GraphQL query, the argument that holds it."""

    def put(self, request: Request, value: object) -> Request:
        return self.place.put(request, self.spelled(self.place.value(request), value))

    def spelled(self, there: Any, value: object) -> object:
        """What stands at its place with another id, of the same type as what is there."""
        if self.within:
            return _IN_A_QUERY.sub(
                lambda found: (
                    found[0].replace(found[2] or found[3], as_text(value)) if found[1] == self.within else found[0]
                ),
                there,
            )
        text = as_text(value)
        return int(text) if isinstance(there, int) and text.isdecimal() else text


class Thing(Struct, eq=False):
    noun: str
    """As in the route that made it, such as `boards`."""
    ids: dict[str, object]
    """By the field that holds each."""
    operation: str
    request: Request
    """The one that made it."""
    named: list[Named]
    """What that request named."""
    leaves: dict[str, Any]
    """Those of its reply, by path."""
    signed_in: bool

    @property
    def name(self) -> str:
        return re.sub(r"ies$", "y", self.noun).removesuffix("s").replace("-", "_") or "id"

    @property
    def lineage(self) -> list["Thing"]:
        """Itself, and all that it was made from."""
        return list(dict.fromkeys([self, *(one for named in self.named for one in named.thing.lineage)]))


def _is_an_id(value: object) -> bool:
    return isinstance(value, str | int) and not isinstance(value, bool) and as_text(value).strip() not in ("", "0")


def _ids_in(record: Mapping[str, Any], noun: str) -> dict[str, object]:
    """Its own, and not those of what it refers to."""
    own = (key for key in record if key in NAMES or (is_of_an_id(key) and thing_of(key) in ("", thing_of(noun))))
    return {key: record[key] for key in own if _is_an_id(record[key])}


def _records(document: Any, noun: str, created: bool) -> Iterator[dict[str, object]]:
    """The ids of each thing that a reply shows as the one that was made, inside whatever wraps it."""
    if isinstance(document, list):
        for item in document[:100] if created else ():
            yield from _records(item, noun, False)
    elif isinstance(document, dict):
        if (ids := _ids_in(document, noun)).keys() - set(NAMES):
            yield ids
            return
        inner = {key: item for key, item in document.items() if item and isinstance(item, dict | list)}
        wrapped = [
            item for key, item in inner.items() if len(inner) == 1 or key == "data" or thing_of(key) == thing_of(noun)
        ]
        found = [one for item in wrapped[:1] for one in _records(item, noun, created)] if not (ids and created) else []
        yield from found or ([ids] if ids and created else [])


class Made(NamedTuple):
    noun: str
    ids: dict[str, object]


def made_by(request: Request, outcome: Outcome) -> Iterator[Made]:
    """What a write that worked may have made."""
    assert outcome.request
    seen, status, method = outcome.seen, outcome.request["status"], request["method"]
    document, path = seen.value("json"), places.address_of(request)[1].rstrip("/")
    if seen.sent and seen.sent.graphql:
        for root in (root for roots in seen.sent.graphql.parts for root in roots):
            noun = "_".join(word for word in words_of(root.name) if word not in _VERBS)
            value = mapping(mapping(document).get("data")).get(root.key)
            yield from (Made(noun, ids) for ids in _records(value, noun, False))
        return
    if method not in ("POST", "PUT"):
        return
    head, _, last = path.rpartition("/")
    noun = noun_of(head if method == "PUT" or last in _VERBS else path)
    records = list(_records(document, noun, status == 201)) or [{}]
    *parent, end = urlsplit(seen.value("headers").get("location", "")).path.rstrip("/").split("/")
    sent = _ids_in(mapping(request.get("json", request.get("form"))), noun)
    if method == "PUT":
        if status == 201 or (is_opaque(last, TELLING) and not last.isdecimal()):
            yield Made(noun, {**records[0], IN_PATH: unquote(last)})
        return
    chosen = unquote(end) in map(as_text, sent.values())
    if end and not records[1:] and (status == 201 or chosen or end.isdecimal() or is_opaque(end, TELLING)):
        records[0][_LOCATION] = unquote(end)
        noun = noun if chosen or status == 201 or not parent else noun_of(parent[-1]) or noun
    for ids in records:
        if ids := {**(sent if status == 201 and not records[1:] else {}), **ids}:
            yield Made(noun, ids)


def leaves_of(outcome: Outcome) -> dict[str, Any]:
    document = outcome.seen.value("json")
    found = leaves(document) if isinstance(document, dict) and not is_unwieldy(document) else ()
    return dict([(path, value) for path, value in found if _is_an_id(value) and not path.endswith(SIZE)][:_LEAF_LIMIT])


class Things:
    def __init__(self, choices: set[str]) -> None:
        """`choices` are the texts that the description lists in an `enum`."""
        self._by_id: dict[str, list[tuple[Thing, str]]] = {}
        self._known = set(map(hash, choices))
        """The texts that replies held before the suite wrote them, so that they are not its own."""
        self.written: set[str] = set()
        self.handed_out: set[str] = set()
        """Long codes that a write was answered with, such as that of an invitation."""
        self.accounts: dict[str, str] = {}
        """Names that stand beside the things in their replies, such as an owner's, by the key above them."""

    def is_its_own(self, key: str, text: str) -> bool:
        """Whether the suite chose a text freely, so that nobody else has it."""
        if (
            len(text) < TELLING
            or CSRF.search(key)
            or is_a_time(text)
            or (text in self._by_id and text not in self.written)
        ):
            return False
        return text in self.written or not (
            hash(text) in self._known or (_A_CHOICE.search(key) and _A_WORD.fullmatch(text))
        )

    def texts_of(self, request: Request) -> Iterator[tuple[Place, str]]:
        values = ((place, place.value(request)) for place in places.values_of(request) if place.in_body)
        return ((place, value) for place, value in values if isinstance(value, str))

    def learn(self, request: Request, outcome: Outcome, operation: str, named: list[Named], signed_in: bool) -> None:
        """From a request that worked."""
        seen = outcome.seen
        assert seen.sent and outcome.request
        if seen.sent.effect == "write":
            texts = [(place.name, text) for place, text in self.texts_of(request)]
            texts += [(found[1], found[2]) for _, found in self._in_query(request) if found[2]]
            self.written.update(text for key, text in texts if self.is_its_own(key, text))
            given = "\n".join([*texts_in(seen), seen.value("headers").get("location", "")])
            self.handed_out.update(code for code in _A_CODE.findall(given) if code not in seen.sent.text)
            if signed_in or outcome.request["status"] == 201:  # else it is a sign-in, which makes nothing
                self._add(request, outcome, operation, named, signed_in)
        if len(self._known) < _KNOWN_LIMIT:
            self._known.update(hash(text) for text in texts_in(seen) if len(text) >= TELLING)

    def _add(self, request: Request, outcome: Outcome, operation: str, named: list[Named], signed_in: bool) -> None:
        assert outcome.request
        document, created = outcome.seen.value("json"), outcome.request["status"] == 201
        for one in named:  # it may have been renamed
            for ids in _records(document, one.thing.noun, False):
                if "id" in ids and ids["id"] == one.thing.ids.get("id") and not created:
                    self._index(one.thing, ids)
                    return
        for noun, ids in made_by(request, outcome):
            old = [
                text for key, value in ids.items() if key not in NAMES and hash(text := as_text(value)) in self._known
            ]
            if not old and not any(
                as_text(ids.get(one.key)) == as_text(one.thing.ids[one.key]) and noun == one.thing.noun for one in named
            ):
                self._index(Thing(noun, ids, operation, request, named, found := leaves_of(outcome), signed_in), ids)
                for path, value in found.items():
                    *_, above, key = ["", *path.split(".")]
                    if key in NAMES and above != "$" and value not in ids.values():
                        self.accounts.setdefault(as_text(value), above)

    def _index(self, thing: Thing, ids: Mapping[str, object]) -> None:
        for key, value in ids.items():
            self._by_id.setdefault(as_text(value), []).append((thing, key))

    def _find(self, text: str, nouns: list[str], anywhere: bool, found: list[Named]) -> tuple[Thing, str] | None:
        """`nouns` are the keys or segments that it stands under. With `anywhere`, a long name needs none of them."""
        hints = [hint for hint in map(thing_of, nouns) if hint]

        def fits(thing: Thing, key: str) -> bool:
            if len(text) >= TELLING and (key not in NAMES or (anywhere and not text.isalpha())):
                return True
            stems = {thing_of(thing.noun), *map(thing_of, words_of(thing.noun)[-1:])} - {""}
            return any(hint.endswith(stem) for hint in hints for stem in stems)

        parents = {one.thing for one in found}
        fitting = [one for one in reversed(self._by_id.get(text, ())) if fits(*one)]
        under = (
            one
            for one in fitting
            if all(named.thing in parents for named in one[0].named if named.place.part == "path")
        )
        return next(under, fitting[0] if fitting else None)

    @staticmethod
    def _in_query(request: Request) -> Iterator[tuple[Place, re.Match[str]]]:
        if isinstance(text := mapping(request.get("json")).get("query"), str) and asked_by(request):
            yield from ((Place("json", ("query",)), found) for found in _IN_A_QUERY.finditer(text))

    def may_name(self, request: Request) -> str | None:
        """A field that is named as an id, and holds a short one of some thing. That may be chance."""
        values = (place for place in places.values_of(request) if place.part != "path" and is_of_an_id(place.name))
        return next((place.name for place in values if as_text(place.value(request)) in self._by_id), None)

    def named_in(self, request: Request, graphql: str) -> list[Named]:
        """`graphql` are its operations, if it has some."""
        found: list[Named] = []
        segments = [as_text(place.value(request)) for place in places.segments_of(request)]
        for number, text in enumerate(segments):
            above = segments[max(0, number - (1 if text.isdecimal() else 2)) : number]
            if text in self._by_id and (one := self._find(text, above, True, found)):
                found.append(Named(Place("path", (number,)), *one))
        of_the_route = words_of(graphql) or segments
        others = [
            (place, place.name, place.value(request), "") for place in places.values_of(request) if place.part != "path"
        ]
        others += [(place, one[1], one[2] or one[3], one[1]) for place, one in self._in_query(request)]
        for place, key, value, within in others:
            if as_text(value) in self._by_id and not CSRF.search(key):
                above = [
                    one for one in place.keys[:-1] if isinstance(one, str) and one not in ("variables", "input", key)
                ]
                nouns = [key] if thing_of(key) else above[-1:] or of_the_route
                if one := self._find(as_text(value), nouns, False, found):
                    found.append(Named(place, *one, within))
        return found
