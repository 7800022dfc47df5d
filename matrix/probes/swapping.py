"""A user's own request with one of the actor's ids in it, which must get what a made-up id gets.

Rows and suites make their twins in different ways. From there on, all is the same.
"""

import random
import re
import string
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Final, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from matrix.engine.outcome import Outcome
from matrix.expect.likeness import Differences, Likeness
from matrix.expect.observation import Finding, Observation, broken
from matrix.language.loose import mapping
from matrix.language.names import thing_of, words_of
from matrix.language.types import Request
from matrix.language.values import as_text, is_number, plural, texts_of, to_json
from matrix.probes import places
from matrix.probes.fixtures import Stopped
from matrix.probes.forgery import ALPHABETS
from matrix.probes.places import Place
from matrix.probes.probing import Blind, Probe

_UUID = re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
TELLING: Final = 8
"""A text of this length does not turn up by chance."""


def is_a_time(text: str) -> bool:
    """Or a bare number, which two things may share as well."""
    return bool(re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9.]+$", text))


def scrambled(text: str) -> str:
    """Another text of the same shape. A UUID keeps its version and variant."""
    kept = (14, 19) if _UUID.fullmatch(text) else ()
    kinds = (next((kind for kind in ALPHABETS if char in kind), "") for char in text)
    others = [
        random.choice(kind.replace(char, "")) if kind and number not in kept else char
        for number, (char, kind) in enumerate(zip(text, kinds, strict=True))
    ]
    return "".join(others) if others != list(text) else text + random.choice(string.ascii_lowercase)


def made_up(value: Any) -> Any:
    """One of the same shape that names nothing."""
    if isinstance(value, dict):
        return {key: made_up(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(made_up, value))
    if value is None or isinstance(value, bool):
        return value
    number = 2**31 - random.randrange(2, 100_000)
    if is_number(value):
        return number
    if len(value) < 11 and value.isdecimal():
        return str(number)
    if (
        found := re.fullmatch(r"(.*[-_/:#])([0-9]{1,9}|[^-_/:#]{6,})(/?)", value)
        if not _UUID.fullmatch(value)
        else None
    ):
        return found[1] + made_up(found[2]) + found[3]  # a prefix or an address says what sort of thing it is
    return scrambled(value if len(value) > 4 else value + value[-1:] * 4)


class NothingToSwap(Exception):
    """The user may not even make such things."""


class Held(Struct, frozen=True):
    """A value of the twin's request that names one of their things."""

    place: Place
    name: str
    """That of the capture, or of the sort of thing."""
    theirs: object
    """What the actor's request has there."""
    made_up: object


class Stage(Struct, frozen=True):
    """A twin, and the actor's things."""

    request: Request
    """The twin's own."""
    held: Sequence[Held]
    send: Callable[[str, Request], Awaitable[Probe]]
    their_texts: set[str]
    """Those of the actor's things."""
    own_texts: set[str]
    is_theirs: Callable[[str], bool]
    """Of a witness's record, as JSON."""


class _Change(NamedTuple):
    place: Place
    name: str
    how: Literal["put", "beside", "added"] = "put"
    added: tuple[Place, ...] = ()

    def __str__(self) -> str:
        if self.how != "added":
            return f"{self.place}{', beside their own' if self.how == 'beside' else ''}"
        names = " or ".join(f"`{place.name}`" for place in self.added)
        return f"the {'body' if self.added[0].in_body else 'query'}, as {names}"

    def applied(self, request: Request, value: object) -> Request:
        if self.how == "put":
            return self.place.put(request, value)
        if self.how == "beside":
            holder = Place(self.place.part, self.place.keys[:-1])
            return holder.put(request, [*holder.value(request), value])
        text = as_text(value)
        for place in self.added:
            request = place.put(request, int(text) if text.isdecimal() and place.part == "json" else value)
        return request


def _spellings(name: str) -> list[str]:
    words = words_of(name)
    if not (stem := words[:-1] if words[-1:] == ["id"] else words):
        return [name]
    camel = stem[0] + "".join(map(str.title, stem[1:]))
    return list(dict.fromkeys([name, "_".join(stem), "_".join([*stem, "id"]), f"{camel}Id"]))


def _changes(stage: Stage, allow: Sequence[str]) -> Iterator[_Change]:
    request = stage.request
    holders = [Place("query", ()), *(one for one in places.objects_of(request)[:1] if not one.keys)]
    for held in (held for held in stage.held if held.name not in allow and held.place.name not in allow):
        yield _Change(held.place, held.name)
        if held.place.part != "path" and isinstance(held.place.keys[-1], int):
            yield _Change(held.place, held.name, "beside")
        for holder in holders if held.place.part == "path" else ():
            taken = {*allow, *(holder.value(request) or ())}
            if added := tuple(holder.beside(name) for name in _spellings(held.name) if name not in taken):
                yield _Change(held.place, held.name, "added", added)


def records(reading: Any) -> Counter[str]:
    """What a witness holds: the items of its lists, or its lines."""
    if isinstance(reading, bytes):
        return Counter(map(to_json, reading.decode(errors="replace").splitlines()))
    if isinstance(reading, dict):
        parts = (
            records(item) if isinstance(item, dict | list) else Counter([to_json({key: item})])
            for key, item in reading.items()
        )
        return sum(parts, Counter())
    return Counter(map(to_json, reading if isinstance(reading, list) else [reading]))


def texts_in(seen: Observation) -> set[str]:
    """Those of a JSON reply."""
    document = seen.value("json")
    found = (item for _, item in places.keyed(document if isinstance(document, dict | list) else None))
    return {item for item in found if isinstance(item, str)}


class _Sent(NamedTuple):
    probe: Probe
    value: object
    stage: Stage

    def beside(self, other: "_Sent") -> Differences:
        ours, others = (Likeness(one.probe.outcome.seen, [as_text(one.value)]) for one in (self, other))
        return ours.beside(others)

    def keeps(self, change: _Change) -> str | None:
        """The witness that has the value now, and did not before."""
        things, text = {thing_of(change.name), thing_of(change.place.name)} - {""}, as_text(self.value)

        def count(reading: Any) -> int:
            if len(text) >= TELLING:
                return (reading.decode(errors="replace") if isinstance(reading, bytes) else to_json(reading)).count(
                    text
                )
            return sum(thing_of(key) in things and as_text(item) == text for key, item in places.keyed(reading))

        readings = self.probe.outcome.readings.items()
        return next((name for name, (before, after) in readings if count(after) > count(before)), None)

    def disturbs(self) -> str | None:
        """The witness in which a record of the actor's was changed or removed."""
        for name, (before, after) in self.probe.outcome.readings.items():
            if name in self.probe.outcome.changed and any(map(self.stage.is_theirs, records(before) - records(after))):
                return name
        return None

    def brings(self, texts: set[str]) -> set[str]:
        """Those of some texts that the reply holds, and the request did not."""
        seen = self.probe.outcome.seen
        body, sent = seen.value("body"), "\n".join([seen.sent.text if seen.sent else "", as_text(self.value)])
        whole = texts_in(seen)
        shortest = TELLING if isinstance(seen.value("json"), dict | list) else 4
        found = {text for text in texts if text in whole or (len(text) >= shortest and text in body)}
        return {text for text in found if text.strip() and text not in sent and not is_a_time(text)}


class Swap:
    def __init__(
        self,
        staged: Callable[[], AbstractAsyncContextManager[Stage]],
        parties: str,
        reads: bool,
        watched: bool,
        afresh: bool,
    ) -> None:
        """`parties` begins a reason, as in `bob used alice's`. With `watched`, a witness would show a write.

        With `afresh`, each stage of a write has new things of the actor's, and the witnesses are the step's own.
        """
        self._staged, self._parties, self._reads, self._watched, self._afresh = staged, parties, reads, watched, afresh
        self._control: Probe
        self.sent = 0
        self.findings: list[Outcome] = []
        self.blind: dict[str, str] = {}
        """Why a value showed nothing, by its name."""

    async def _own_request(self, stage: Stage) -> Probe:
        probe = await stage.send("their own request", stage.request)
        if not probe.allowed:
            raise Blind(f"the twin's own request did not work (it answered {probe.status})")
        return probe

    def _accepted(self, probe: Probe) -> bool:
        """As the twin's own request was. A form that is refused may well come back with 200, or lead elsewhere."""

        def shape_of(one: Probe) -> str:
            location = one.outcome.seen.value("headers").get("location", "").partition("?")[0]
            return f"{one.status} {location.count('/')}"

        if not probe.allowed or probe.status // 100 != self._control.status // 100:
            return False
        return probe.status < 300 or shape_of(probe) == shape_of(self._control)

    async def _send(self, change: _Change, of_the_actor: bool, route: str) -> _Sent | None:
        async with self._staged() as stage:
            held = next((one for one in stage.held if (one.place, one.name) == change[:2]), None)
            if held is None:
                return None
            self.sent += 1
            value, whose = (held.theirs, "another's") if of_the_actor else (held.made_up, "a made-up")
            try:
                probe = await stage.send(f"{whose} `{change.name}`", change.applied(stage.request, value))
            except Stopped as stop:
                if of_the_actor and any(finding.leak for finding in stop.outcome.findings):
                    stop.outcome.findings.insert(
                        0, self._finding(change, route, "the reply holds what it must not", True)
                    )
                raise
            return _Sent(probe, value, stage)

    def _finding(self, change: _Change, route: str, proof: str, leak: bool = False) -> Finding:
        told = broken(f"{self._parties} `{change.name}` in {change} of {route}: {proof}", key="attacks")
        return replace(told, breach=True, lasting=True, leak=leak)

    def _proof(self, change: _Change, theirs: _Sent, nobodys: _Sent) -> str | None:
        accepted, also = self._accepted(theirs.probe), self._accepted(nobodys.probe)
        if accepted and not also:
            return f"it was answered {theirs.probe.status}, and a made-up one {nobodys.probe.status}"
        if changed := [name for name in theirs.probe.outcome.changed if name not in nobodys.probe.outcome.changed]:
            return f"witness `{changed[0]}` changed, and for a made-up one it did not"
        if (witness := theirs.disturbs()) and not nobodys.disturbs():
            return f"a record of the other's changed in witness `{witness}`, and for a made-up one none did"
        if (witness := theirs.keeps(change)) and not nobodys.keeps(change):
            return f"witness `{witness}` now holds it, and a made-up one is not kept"
        stage = theirs.stage
        texts = stage.their_texts if self._reads and accepted else stage.their_texts - stage.own_texts
        if brought := theirs.brings(texts) - nobodys.brings(texts):
            where = "a text" if len(brought) == 1 else f"{len(brought)} texts"
            return f"the reply holds {where} of the other's things, which a made-up one does not bring"
        return None

    def _doubt(self, change: _Change, theirs: _Sent, nobodys: _Sent) -> str | None:
        if theirs.probe.status >= 500 and theirs.probe.status != nobodys.probe.status:
            return (
                f"it was answered {theirs.probe.status}, which is no refusal, and a made-up one {nobodys.probe.status}"
            )
        if self._reads or not (self._accepted(theirs.probe) and self._accepted(nobodys.probe)):
            return None
        if not self._watched:
            remedy = "expect one `changed`" if self._afresh else "give the suite `witnesses`"
            return f"a made-up one is accepted too, and no witness would show what came of it; {remedy}"
        if self._afresh and not self._control.outcome.changed:
            return "a made-up one is accepted too, and no witness shows the twin's things; let one show every user's"
        reply = places.keyed(nobodys.probe.outcome.seen.value("json"))
        echoed = change.how == "put" and any(key == change.place.name and item == nobodys.value for key, item in reply)
        if nobodys.keeps(change) or echoed:
            return "a made-up one is accepted and kept too; if it may name another's thing, list it in `allow`"
        return None

    async def _steady_difference(self, change: _Change, route: str, theirs: _Sent, nobodys: _Sent) -> str | None:
        """Of a read that accepts both. The order varies, so that servers which take turns make no difference."""
        if not (self._reads and self._accepted(theirs.probe) and self._accepted(nobodys.probe)):
            return None
        steady = theirs.beside(nobodys)
        for order in ((True, False), (False, True), (False, True)):
            if not steady:
                return None
            sent = {of_the_actor: await self._send(change, of_the_actor, route) for of_the_actor in order}
            again, other = sent[True], sent[False]
            if not (again and other):
                return None
            steady = {place: pair for place, pair in again.beside(other).items() if steady.get(place) == pair}
        return f"the reply differs in {plural(len(steady), 'place')} from that to a made-up one" if steady else None

    async def _try(self, change: _Change, route: str) -> None:
        """A finding rests on a difference, so it must repeat. A write to things that are there only once cannot."""
        proof, theirs = None, None
        for _ in range(2):
            nobodys = await self._send(change, False, route)
            if (
                nobodys and change.added[1:] and not self._accepted(nobodys.probe)
            ):  # one unknown name may spoil them all
                for place in change.added:
                    await self._try(change._replace(added=(place,)), route)
                return
            if nobodys and (not theirs or self._reads or self._afresh):
                theirs = await self._send(change, True, route)
            if not nobodys or not theirs:
                return
            if not (again := self._proof(change, theirs, nobodys)):
                if steady := await self._steady_difference(change, route, theirs, nobodys):
                    proof = steady
                    break
                why = (
                    "it was answered otherwise than a made-up one, but only once"
                    if proof
                    else self._doubt(change, theirs, nobodys)
                )
                if why:
                    self.blind.setdefault(change.name, f"with another's `{change.name}` in {change}, {why}")
                return
            proof = again
        assert theirs and proof
        theirs.probe.outcome.findings.append(self._finding(change, route, proof))
        self.findings.append(theirs.probe.outcome)

    async def run(self, route: str, allow: Sequence[str]) -> Probe | None:
        """Gives the control, or None if the two requests do not differ. Raises Blind if the control does not work."""
        async with self._staged() as stage:
            if not (changes := list(_changes(stage, allow))):
                return None
            self._control = await self._own_request(stage)
        flawed = set[str]()
        for change in changes:
            if change.name not in flawed:
                count = len(self.findings)
                await self._try(change, route)
                flawed.update([change.name] if self.findings[count:] else [])
        if not self.findings:
            async with self._staged() as stage:
                await self._own_request(stage)
        return self._control


def texts_sent(request: object) -> set[str]:
    return set(texts_of([mapping(request).get(part) for part in ("form", "json", "graphql", "fields")]))
