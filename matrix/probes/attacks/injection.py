"""`injection`: each value as SQL, a document-store operator, a template, a shell command, a file path and markup."""

import posixpath
import random
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import aclosing
from functools import partial
from html.parser import HTMLParser
from typing import Any, Final, NamedTuple

from matrix.expect.observation import Shown
from matrix.language.types import Request
from matrix.language.values import as_text, made_up_word
from matrix.plan.attacks import Candidate
from matrix.probes import places
from matrix.probes.attacks.telling import Pair, Send, Telling
from matrix.probes.data import Condition, Sum, probes
from matrix.probes.places import Place
from matrix.probes.probing import Alter, AttackKind, Blind, Probe, Prober
from matrix.secrets.names import CSRF, PASSWORD

_FOR_A_VALUE: Final = 24
"""About so many probes."""


def filled(text: str, **blanks: str) -> str:
    return re.sub("|".join(blanks), lambda blank: blanks[blank[0]], text)


class _Tags(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self.names: set[str] = set()
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: Any) -> None:
        self.names.update([tag], (name for name, _ in attrs))


class _Trial(NamedTuple):
    """Some probes of one value, and what makes a finding of their replies. That may send more."""

    place: Place
    sends: list[Send]
    finds: Callable[..., Awaitable[bool]] | None = None


class _Injection:
    def __init__(self, prober: Prober, telling: Telling) -> None:
        self._prober, self._telling, self._data = prober, telling, probes().injection
        self._errors = dict(self._data.errors)
        self._choosy: set[Place] = set()
        """The places at which some value was not accepted."""

    async def _send(self, place: Place, alter: Alter) -> Probe:
        """A write that an earlier probe has already made changes nothing, whether its condition is true or not."""
        prober = self._prober
        probe = await prober.send(str(place), alter)
        if probe.allowed and prober.control.step.changed and not probe.outcome.changed and prober.shares:
            return await prober.send(str(place), alter, untouched=True)
        return probe

    def _value(self, place: Place, make: Callable[[str], str]) -> Send:
        return partial(self._send, place, lambda request: place.put(request, make(as_text(place.value(request)))))

    def _text(self, place: Place, text: str, **blanks: str) -> Send:
        def make(value: str) -> str:
            closed = re.sub(r"(?i)^https?://[^/?#]*$", r"\g<0>/", value)  # so that its host stays the same
            return filled(text, VALUE=closed, **blanks)

        return self._value(place, make)

    def _news(self, probe: Probe) -> str:
        return probe.likeness.news(self._telling.control.likeness)

    def look_at(self, place: Place, probe: Probe) -> None:
        """Whatever it was sent for, its reply may show a database's error or a stack trace."""
        if probe.status >= 400:
            self._choosy.add(place)
        news, control = self._news(probe), self._telling.control.outcome.seen
        for what, expression in list(self._errors.items()):
            if not (found := re.search(expression, news)):
                continue
            if re.search(expression, "\n".join([*control.value("headers").values(), control.value("body")])):
                del self._errors[what]
                continue
            sent = Shown(place.value(probe.request))
            self._prober.found(probe, f"with {place} as ", sent, f", {what} shows: ", Shown(found[0]))
            self._errors = {}
            return

    def _condition(self, place: Place, condition: Condition) -> _Trial:
        pairs = [(self._text(place, true), self._text(place, false)) for true, false in condition.pairs]

        async def finds(true: Probe, false: Probe) -> bool:
            if found := await self._telling.apart(true, false, pairs):
                sent = [Shown(place.value(probe.request)) for probe in (true, false)]
                told = " was answered as the control is, and ", sent[1], " was not; other pairs did the same"
                self._prober.found(true, f"{place} is run as {condition.name}: ", sent[0], *told)
            return found

        return _Trial(place, list(pairs[0]), finds)

    def _operator(self, place: Place) -> _Trial:
        operator = self._data.operator

        def alter(other: bool, request: Request) -> Request:
            value = made_up_word() if other else place.value(request)
            if place.part in ("json", "graphql"):
                return place.put(request, {operator: value})
            return Place(place.part, (f"{place.name}[{operator}]",)).put(place.put(request, None), value)

        pair: Pair = partial(self._send, place, partial(alter, False)), partial(self._send, place, partial(alter, True))

        async def finds(true: Probe, false: Probe) -> bool:
            if found := await self._telling.apart(true, false, [pair]):
                told = "with its own value it was answered as the control is, and with another it was not, each time"
                self._prober.found(true, f"{place} takes the document-store operator `{operator}`: {told}")
            return found

        return _Trial(place, list(pair), finds)

    def _sum(self, place: Place, one: Sum) -> _Trial:
        first, second = (random.randrange(110_000_000, 440_000_000) for _ in range(2))

        async def finds(probe: Probe) -> bool:
            texts, total = (
                [self._news(probe), *(str(after) for _, after in probe.outcome.readings.values())],
                first + second,
            )
            if found := any(str(total) in text and re.search(rf"(?<![0-9.]){total}(?![0-9])", text) for text in texts):
                told = f" came back worked out, as {total}"
                self._prober.found(probe, f"{place} is run as {one.name}: ", Shown(place.value(probe.request)), told)
            return found

        return _Trial(place, [self._text(place, one.text, FIRST=str(first), SECOND=str(second))], finds)

    def _file(self, place: Place, way: str) -> _Trial:
        file = self._data.file

        def named(name: str) -> Send:
            return self._value(place, lambda value: posixpath.join(posixpath.dirname(value), filled(way, NAME=name)))

        async def finds(there: Probe) -> bool:
            if there.status >= 300:
                return False
            shows = bool(re.search(file.holds, self._news(there)))
            if not shows and place not in self._choosy:  # it answers any name, so being answered shows nothing
                return False
            beside = [await named(made_up_word(3))() for _ in range(2)]
            if shows:
                found = not any(re.search(file.holds, self._news(one)) for one in beside)
            else:
                found = all(one.status >= 400 for one in beside) and (await named(file.name)()).status < 300
            if found:
                told = f" reached /etc/{file.name}, while a made-up name beside it was not found"
                self._prober.found(there, f"{place} is read as a file path: ", Shown(place.value(there.request)), told)
            return found

        return _Trial(place, [named(file.name)], finds)

    def _markup(self, place: Place) -> _Trial:
        word = made_up_word()

        async def finds(probe: Probe) -> bool:
            seen = probe.outcome.seen
            is_html = "html" in seen.value("headers").get("content-type", "").lower()
            if found := is_html and word in seen.value("body") and word in _Tags(seen.value("body")).names:
                told = f" came back unescaped in HTML, with `{word}` as a tag or an attribute"
                self._prober.found(probe, f"{place} becomes markup: ", Shown(place.value(probe.request)), told)
            return found

        return _Trial(place, [self._text(place, self._data.markup, WORD=word)], finds)

    def trials(self, place: Place) -> Iterator[_Trial]:
        """A wrong password may lock an account, so a credential gets only the operator, whose true side is right."""
        prober, data = self._prober, self._data
        value, vault = as_text(place.value(prober.request)), prober.control.context.resources.vault
        if CSRF.search(place.name):
            return
        # `name[$eq]=…` goes only in a read: a server that ignores it has lost a filter.
        if place.part in ("json", "graphql") or (place.part != "path" and prober.reads and len(place.keys) == 1):
            yield self._operator(place)
        named = PASSWORD.search(place.name) or "secret" in place.name.lower()
        if named or any(not vault.owners(one) for one in vault.find(value)):
            return
        applies = {None: True, "reads": prober.reads, "numbers": bool(re.fullmatch(r"-?[0-9.]+", value))}
        yield from (self._condition(place, one) for one in data.conditions if applies[one.only])
        yield from (self._sum(place, one) for one in data.sums if applies[one.only])
        yield from (self._file(place, way) for way in data.files if prober.reads)
        yield self._markup(place)
        yield from (_Trial(place, [self._text(place, text)]) for text in data.quotes)


def _is_empty(document: Any) -> bool:
    """Whether it is a list with no item, bare or with only counts and flags round it."""
    if not isinstance(document, dict):
        return bool(document == [])
    inner = [item for item in document.values() if isinstance(item, dict | list)]
    return bool(inner) and all(map(_is_empty, inner)) and not any(isinstance(item, str) for item in document.values())


def _values(request: Request, outline: str | None, reads: bool) -> list[Place]:
    """A service may read an odd value as no filter at all, so the address of a write stays as it is."""
    return [place for place in places.values_of(request, outline) if reads or place.in_body]


async def run(prober: Prober) -> None:
    values = _values(prober.request, prober.control.step.outline, prober.reads)
    prober.plan_for(len(values) * _FOR_A_VALUE)
    telling = Telling(prober, *await prober.each([prober.baseline] * 2))
    injection = _Injection(prober, telling)
    if not (trials := [trial for place in values for trial in injection.trials(place)]):
        raise Blind("the request has no value but its credentials")
    flawed: set[Place] = set()
    async with aclosing(prober.in_order(send for trial in trials for send in trial.sends)) as replies:
        for trial in trials:
            got = [await anext(replies) for _ in trial.sends]
            if trial.place in flawed:
                continue
            for probe in got:
                injection.look_at(trial.place, probe)
            if trial.finds and await trial.finds(*got):
                flawed.add(trial.place)
    if prober.findings:
        return
    await prober.baseline(untouched=False)  # or a lock-out half way would have hidden all that followed
    if telling.varies:
        raise Blind("the unaltered request is itself answered in more than one way, so a difference shows nothing")
    if prober.reads and _is_empty(telling.control.outcome.seen.value("json")):
        raise Blind("the request finds nothing, so a true condition looks like a false one; ask for what is there")


def _hindrance(candidate: Candidate) -> str | None:
    request = places.opened(candidate.step.request)
    if request["method"] == "DELETE":
        return "a DELETE may read an odd value as no filter, and remove everything; take it out of `attacks`"
    if places.is_unknown(request) or _values(request, candidate.step.outline, candidate.reads):
        return None
    if candidate.reads:
        return "the request has no value in its path, query or body"
    return "only the body of a write is altered, and this one has no value there"


ATTACK: Final = AttackKind(
    name="injection",
    doc="Each value as code",
    tags=("owasp:API8", "cwe:74"),
    in_all=True,
    hindrance=_hindrance,
    run=run,
)
