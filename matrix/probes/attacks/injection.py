"""`injection`: each value as SQL, a document-store operator, a template, a shell command, a file path and markup."""

import posixpath
import random
import re
from collections.abc import Callable
from html.parser import HTMLParser
from typing import Any, Final

from matrix.expect.likeness import differences
from matrix.expect.observation import Shown
from matrix.kinds.drivers import places
from matrix.kinds.drivers.places import Place
from matrix.language.values import as_text, made_up_word
from matrix.plan.probes import Condition, probes
from matrix.probes.attacks.probing import Blind, Probe, Prober, Request
from matrix.secrets.credentials import CSRF

_FOR_A_VALUE: Final = 24
"""About so many probes."""
_PASSWORD = re.compile(r"(?i)passw|passphrase|secret")


def filled(text: str, **blanks: str) -> str:
    return re.sub("|".join(blanks), lambda blank: blanks[blank[0]], text)


class _Tags(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self.names: set[str] = set()
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: Any) -> None:
        self.names.update([tag], (name for name, _ in attrs))


class _Injection:
    def __init__(self, prober: Prober, first: Probe, second: Probe) -> None:
        self._prober, self._data, self._control = prober, probes().injection, second
        self._noise = differences(first.likeness, second.likeness)
        """Where two replies to the same request differ."""
        self._errors = {what: one for what, one in self._data.errors.items() if not re.search(one, second.text)}

    async def _send(self, place: Place, make: Callable[[Any], Any]) -> Probe:
        probe = await self._prober.send(str(place), lambda request: place.put(request, make(place.value(request))))
        for what, expression in list(self._errors.items()):
            if found := re.search(expression, probe.text):
                self._prober.found(
                    probe, f"with {place} as ", Shown(place.value(probe.request)), f", {what} shows: ", Shown(found[0])
                )
                self._errors = {}
        return probe

    def _send_text(self, place: Place, text: str, **blanks: str) -> Any:
        def make(value: Any) -> str:
            closed = re.sub(r"(?i)^https?://[^/?#]*$", r"\g<0>/", as_text(value))  # so that its host stays the same
            return filled(text, VALUE=closed, **blanks)

        return self._send(place, make)

    async def _tells_apart(self, true: Probe, false: Probe) -> bool:
        """Whether the true one was answered as the control is, and the false one was not."""
        if differences(true.likeness, false.likeness) <= self._noise or true.status != self._control.status:
            return False
        if not differences(true.likeness, self._control.likeness) <= self._noise:  # the data may have moved on
            again = await self._prober.baseline()
            self._noise |= differences(again.likeness, self._control.likeness) - {"status", "changed"}
            self._control = again
        same = differences(true.likeness, self._control.likeness) <= self._noise
        return same and not differences(false.likeness, self._control.likeness) <= self._noise

    async def _condition(self, place: Place, condition: Condition) -> bool:
        for texts in condition.pairs:
            true, false = [await self._send_text(place, text) for text in texts]
            if not await self._tells_apart(true, false):
                return False
        sent = [Shown(place.value(probe.request)) for probe in (true, false)]
        told = " was answered as the control is, and ", sent[1], " was not; another pair did the same"
        self._prober.found(true, f"{place} is run as {condition.name}: ", sent[0], *told)
        return True

    async def _operator(self, place: Place) -> bool:
        """`name[$eq]=…` goes only in a read: a server that ignores it has lost a filter."""
        operator, nested = self._data.operator, place.part in ("json", "graphql")
        if place.part == "path" or not (nested or (self._prober.reads and len(place.keys) == 1)):
            return False

        async def send(other: bool) -> Probe:
            def alter(request: Request) -> Request:
                value = made_up_word() if other else place.value(request)
                if nested:
                    return place.put(request, {operator: value})
                rest = {name: item for name, item in request[place.part].items() if name != place.name}
                return {**request, place.part: {**rest, f"{place.name}[{operator}]": value}}

            return await self._prober.send(str(place), alter)

        for _ in range(2):
            true, false = await send(other=False), await send(other=True)
            if not await self._tells_apart(true, false):
                return False
        told = "with its own value it was answered as the control is, and with another it was not, twice"
        self._prober.found(true, f"{place} takes the document-store operator `{operator}`: {told}")
        return True

    async def _sum(self, place: Place) -> bool:
        for one in (one for one in self._data.sums if self._prober.reads or not one.only):
            first, second = (random.randrange(110_000_000, 440_000_000) for _ in range(2))
            probe = await self._send_text(place, one.text, FIRST=str(first), SECOND=str(second))
            texts = [probe.text, *(str(after) for _, after in probe.outcome.readings.values())]
            if any(re.search(rf"(?<![0-9.]){first + second}(?![0-9])", text) for text in texts):
                told = f" came back worked out, as {first + second}"
                self._prober.found(probe, f"{place} is run as {one.name}: ", Shown(place.value(probe.request)), told)
                return True
        return False

    async def _file(self, place: Place) -> bool:
        file = self._data.file

        def send(way: str, name: str) -> Any:
            return self._send(
                place, lambda value: posixpath.join(posixpath.dirname(as_text(value)), filled(way, NAME=name))
            )

        for way in self._data.files if self._prober.reads else ():
            there = await send(way, file.name)
            if there.status >= 300:
                continue
            beside = [await send(way, made_up_word(3)) for _ in range(2)]
            shows = [bool(re.search(file.holds, probe.text)) for probe in (there, self._control, *beside)]
            if shows == [True, False, False, False] or (
                all(one.status >= 400 for one in beside) and (await send(way, file.name)).status < 300
            ):
                told = f" reached /etc/{file.name}, while a made-up name beside it was not found"
                self._prober.found(there, f"{place} is read as a file path: ", Shown(place.value(there.request)), told)
                return True
        return False

    async def _markup(self, place: Place) -> bool:
        probe = await self._send_text(place, self._data.markup, WORD=(word := made_up_word()))
        seen = probe.outcome.seen
        if (
            found := "html" in seen.value("headers").get("content-type", "").lower()
            and word in _Tags(seen.value("body")).names
        ):
            told = f" came back unescaped in HTML, with `{word}` as a tag or an attribute"
            self._prober.found(probe, f"{place} becomes markup: ", Shown(place.value(probe.request)), told)
        return found

    async def at(self, place: Place) -> None:
        """A wrong password may lock an account, so a credential gets only the operator, whose true side is right."""
        value, vault = as_text(place.value(self._prober.request)), self._prober.control.context.resources.vault
        if CSRF.search(place.name) or await self._operator(place):
            return
        if _PASSWORD.search(place.name) or any(not vault.owners(one) for one in vault.find(value)):
            return
        applies = {None: True, "reads": self._prober.reads, "numbers": bool(re.fullmatch(r"-?[0-9.]+", value))}
        for condition in self._data.conditions:
            if applies[condition.only] and await self._condition(place, condition):
                return
        if not (await self._sum(place) or await self._file(place) or await self._markup(place)):
            for text in self._data.quotes:
                await self._send_text(place, text)


def _is_empty(document: Any) -> bool:
    """Whether it is a list with no item, bare or with only counts and flags round it."""
    if not isinstance(document, dict):
        return bool(document == [])
    inner = [item for item in document.values() if isinstance(item, dict | list)]
    return bool(inner) and all(map(_is_empty, inner)) and not any(isinstance(item, str) for item in document.values())


async def run(prober: Prober) -> None:
    values = places.values_of(prober.request, prober.control.step.outline)
    prober.plan_for(len(values) * _FOR_A_VALUE)
    control = await prober.baseline()
    injection = _Injection(prober, control, await prober.baseline())
    for place in values:
        await injection.at(place)
    if prober.sent <= 2:
        raise Blind("the request has no value but its credentials")
    if not prober.findings:
        await prober.baseline()  # or a lock-out half way would have hidden all that followed
        if prober.reads and _is_empty(control.outcome.seen.value("json")):
            raise Blind("the request finds nothing, so a true condition looks like a false one; ask for what is there")
