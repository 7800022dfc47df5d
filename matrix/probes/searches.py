"""A read that sends another's private word. Its echo is no leak, so a find shows only beside made-up words."""

import random
import re
import string
from typing import Final, cast
from urllib.parse import quote

from msgspec.structs import replace

from matrix.engine.leaks import reader_of
from matrix.engine.outcome import Outcome
from matrix.engine.variants import Control, Variant, answered
from matrix.expect.likeness import Likeness
from matrix.expect.observation import NotJson, Observation, broken
from matrix.kinds.context import Context
from matrix.language.values import made_up_word, with_texts
from matrix.results.access import name_of
from matrix.secrets.vault import PRIVATE

_ROUNDS: Final = 5
"""A difference must repeat so often, since two replies may agree by chance on how long they took."""
_ALPHABETS: Final = (string.digits, "abcdef", "ABCDEF", string.ascii_lowercase, string.ascii_uppercase)
_ALTERED: Final = 8


def _made_up(word: str, ours: bool) -> str:
    """One that a service made keeps its shape, or ours could be refused for that alone."""
    if ours:
        return made_up_word(len(word) // 2)

    def other(char: str) -> str:
        return random.choice(next((one.replace(char, "") for one in _ALPHABETS if char in one), char))

    return word[:-_ALTERED] + "".join(map(other, word[-_ALTERED:]))


def _counts(seen: Observation) -> dict[str, str]:
    """The numbers that a comparison of replies takes for noise, and that may count what was found."""
    headers = seen.value("headers")
    found = {f"the header {name}": value for name, value in headers.items() if name != "content-length"}
    found = {name: value for name, value in found.items() if re.fullmatch(r"([a-z]+ )?[0-9*/-]+", value)}
    if isinstance(seen.value("json"), NotJson):
        numbers = re.findall(r"(?<![\w+/-])[0-9]{1,9}(?![\w+/-])", seen.value("body"))
        found |= {f"number {place} of the body": number for place, number in enumerate(numbers, 1)}
    return found


def _differences(replies: list[tuple[Outcome, str]]) -> set[str]:
    """Where the first reply differs from the other two, and they agree."""
    if all(outcome.request and outcome.request["access"] == "refused" for outcome, _ in replies):
        return set()
    own, first, second = (Likeness(one.seen, {word, word.upper(), word.title()}) for one, word in replies)
    places = (own.beside(first).keys() & own.beside(second).keys()) - first.beside(second).keys()
    word = replies[0][1].lower()
    places = {place for place in places if not (place.startswith("word ") and place[5:].lower() in word)}
    counted, one, other = (_counts(outcome.seen) for outcome, _ in replies)
    return places | {place for place in {*counted, *one} if counted.get(place) != one.get(place) == other.get(place)}


class _Search:
    def __init__(self, control: Control, real: Outcome, context: Context, word: str) -> None:
        self._control, self._real, self._word = control, real, word
        self._context = replace(context, captures={})

    def request_with(self, word: str) -> dict[str, object]:
        def put(text: str) -> str:
            return text.replace(self._word, word).replace(quote(self._word, safe=""), quote(word, safe=""))

        request = cast(dict[str, object], with_texts(self._real.step.value, put))
        return {key: value for key, value in request.items() if key != "race"} | {"pages": False}

    async def _send(self, word: str) -> tuple[Outcome, str]:
        how = "again" if word == self._word else "with a made-up word"
        variant = Variant(how, self._control.step.action, self._context, self.request_with(word), answered)
        outcome = await self._control.send(replace(variant, of_a_sweep=True, outline=self._real.step.outline))
        outcome.folded = outcome.verdict == "pass"
        return outcome, word

    async def difference(self) -> str | None:
        ours, places = self._word in self._context.resources.vault.declared, None
        for turn in range(_ROUNDS):
            first = await self._send(_made_up(self._word, ours))
            own = await self._send(self._word) if turn else (self._real, self._word)
            replies = [own, first, await self._send(_made_up(self._word, ours))]
            if any(outcome.verdict != "pass" for outcome, _ in replies):
                return None
            places = _differences(replies) if places is None else places & _differences(replies)
            for outcome, _ in replies[not turn :]:
                outcome.request = None  # they say nothing of who may use the route
            if not places:
                return None
        return min(places or (), key=len)


async def compare(control: Control, real: Outcome, context: Context) -> None:
    """Add to a read that passed a finding for each word that it was not to know of, and did."""
    sent, vault = real.seen.sent, context.resources.vault
    if real.step.action != "http" or not sent or sent.effect != "read" or real.verdict != "pass" or not real.request:
        return
    if not (words := vault.find(sent.text)) or not (reader := reader_of(real.step, real.seen, context)):
        return
    route = name_of(real.request)
    for word in sorted(one for one in words if not any(one != other and one in other for other in words)):
        owners = vault.owners(word)
        if not owners or any(one in reader.sees or PRIVATE + one in real.step.reveals for one in owners):
            continue
        search = _Search(control, real, context, word)
        if context.marked_writes or search.request_with("") == search.request_with(word):
            why = f"{route} sent private data of {owners[0]}, and could not be sent with a made-up word beside it"
            real.seen.doubt(why, f"{route} as {reader.name}")
        elif place := await search.difference():
            why = f"{reader.name} can search for private data of {owners[0]}: {route} answers otherwise for it"
            real.findings.append(replace(broken(f"{why} than for made-up words, at {place}"), leak=True, lasting=True))
