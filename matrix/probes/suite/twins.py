"""A user's twins of the suite's things, made by repeating the suite's creates as that user."""

import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from msgspec import Struct

from matrix.engine.outcome import Outcome
from matrix.language.errors import Inconclusive
from matrix.language.names import thing_of
from matrix.language.types import Request
from matrix.language.values import as_text
from matrix.probes import places, swapping
from matrix.probes.fixtures import Stopped
from matrix.probes.probing import Blind, Probe
from matrix.probes.suite.passage import Passage, Setting
from matrix.probes.suite.things import IN_PATH, NAMES, Made, Named, Thing, leaves_of, made_by
from matrix.probes.swapping import Held, NothingToSwap, Stage
from matrix.results.access import status_of

_A_PLAIN_WORD = re.compile(r"[A-Za-z_.:/-]+")
_REMOVES = re.compile(r"(?i)^DELETE |delete|remove|destroy")


class _Twin(Struct, eq=False):
    noun: str
    ids: Mapping[str, object]
    operation: str
    """The one that made it."""
    parents: list["_Twin"]
    aliases: dict[str, object]
    """For each value in the reply that made the suite's thing, what this one's has there."""
    gone: bool = False
    is_new: bool = True
    """If not, the user had it before the run, so it is never changed or removed."""

    @property
    def lineage(self) -> list["_Twin"]:
        return [self, *(one for parent in self.parents for one in parent.lineage)]

    @property
    def is_there(self) -> bool:
        return not any(one.gone for one in self.lineage)


def _aliases(theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> dict[str, object]:
    """A number is only the same thing under a key of the same name."""
    found: dict[str, object] = {}
    for path, value in theirs.items():
        if ours.get(path, value) != value:
            *_, above, key = ["", *path.split(".")]
            text = as_text(value)
            found.setdefault(f"{thing_of(key) or thing_of(above)} {text}" if text.isdecimal() else text, ours[path])
    return found


def _another(text: str) -> str:
    """With the same host, ending or domain, which may have to be valid."""
    found = re.fullmatch(r"(?s)(\w+://[^/]*/?|)(.*?)(@[^@\s]+|\.\w{1,4}|)", text)
    assert found
    return found[1] + swapping.scrambled(found[2]) + found[3]


class Twins:
    def __init__(self, user: str, setting: Setting) -> None:
        self.user, self._setting = user, setting
        self._of: dict[Thing, _Twin] = {}
        self._made: list[_Twin] = []
        self._account: dict[str, object] = {}
        """For the suite's name and id, this user's."""
        self._texts: dict[str, str] = {}
        self._records: set[str] = set()
        """What the witnesses gained by this user's requests."""
        self._refused: set[str] = set()
        """The operations by which they may not make things."""
        self._makes_new: dict[str, bool] = {}
        """By operation. One that gets or creates may answer with what the user already had."""
        self._own: Request = {}
        """Their own request, in the last stage."""
        self.wrote = False
        """Some write of the suite's worked when it was sent as them."""

    def learn_account(self, suites: Outcome, users: Outcome) -> None:
        """From a read that answers each with one record, as `/me` does."""
        own = {path: value for path, value in leaves_of(suites).items() if path.rpartition(".")[2] in (*NAMES, "id")}
        own = {
            path: value for path, value in own.items() if path.count(".") <= 2 and not re.search(r"\.[0-9]+\.", path)
        }
        for key, value in _aliases(own, leaves_of(users)).items():
            self._account.setdefault(f"user {key.split()[-1]}" if key.split()[-1].isdecimal() else key, value)

    def _translated(self, request: Request, named: list[Named], anew: bool = False, words: bool = True) -> Request:
        """With the twins' ids, and texts that are not the suite's. With `anew`, not those of an earlier twin either."""
        things, own = self._setting.things, {one.place for one in named}
        aliases = dict(self._account)
        for twin in (twin for one in named for twin in reversed(self._of[one.thing].lineage)):
            aliases |= twin.aliases
        segments = places.address_of(request)[1].split("/")
        for place in {*places.segments_of(request)[2:], *places.values_of(request)} - own:
            value = place.value(request)
            text, key = as_text(value), segments[int(place.keys[0]) - 1] if place.part == "path" else place.name
            if (alias := aliases.get(f"{thing_of(key)} {text}" if text.isdecimal() else text)) is not None and not (
                place.in_body and key in NAMES
            ):
                request = place.put(request, as_text(alias) if isinstance(value, str) else alias)
            elif place.in_body and isinstance(value, str) and value.strip():
                is_free = things.is_its_own(key, text) and (words or not _A_PLAIN_WORD.fullmatch(text))
                if key in NAMES or (is_free and (anew or text not in self._texts)):
                    self._texts[text] = _another(text if len(text) > 4 else text * 3)
                if key in NAMES or is_free or (text in self._texts and words):
                    request = place.put(request, self._texts[text])
            elif text in self._texts and place.part == "path" and text in things.written:
                request = place.put(request, self._texts[text])
        for one in named:
            ids = self._of[one.thing].ids
            if one.key not in ids:
                raise Blind(f"the twin of a {one.thing.name} has no `{one.key}`")
            request = one.put(request, ids[one.key])
        return request

    async def _send(self, passage: Passage, label: str, request: Request) -> Probe:
        probe = await passage.send(self.user, label, request)
        if probe.outcome.verdict != "pass":
            raise Stopped(probe.outcome)
        for before, after in probe.outcome.readings.values():
            self._records.update(swapping.records(after) - swapping.records(before))
        sent = probe.outcome.seen.sent
        self.wrote |= probe.allowed and bool(sent and sent.effect == "write")
        return probe

    async def _of_an_account(self, thing: Thing, passage: Passage) -> _Twin:
        """The suite signed up without a credential. The user's own account stands for that one."""
        context = await self._setting.senders.context(self.user)
        known: dict[str, Any] = dict(context.identity.values)
        if check := context.definition("users", self.user).get("check"):
            request: Request = context.scope.render(check)
            probe = await passage.send(self.user, "to their `check`", request, watched=False)
            known |= {path.rpartition(".")[2]: value for path, value in reversed(leaves_of(probe.outcome).items())}
        ids = {key: known[key] for key in thing.ids if key in known}
        aliases = {as_text(thing.ids[key]): ids[key] for key in ids if key in NAMES}
        return _Twin(thing.noun, ids, thing.operation, [], aliases, is_new=False)

    async def _gives_new_ones(self, thing: Thing, maker: Passage, first: Made, words: bool) -> bool:
        """The control is a second create, which must not be answered with the same thing."""
        request = self._for_a_twin(thing, True, words)
        probe = await self._send(maker, "for a second twin", request)
        made = list(made_by(request, probe.outcome)) if probe.allowed else []
        if any(one.ids.get(key) == value for one in made for key, value in first.ids.items() if key not in NAMES):
            return False
        parents = [self._of[one.thing] for one in thing.named]
        self._made += [_Twin(noun, ids, thing.operation, parents, {}) for noun, ids in made]
        return True

    def _for_a_twin(self, thing: Thing, anew: bool, words: bool) -> Request:
        request = self._translated(thing.request, thing.named, anew, words)
        if IN_PATH in thing.ids:
            return places.segments_of(request)[-1].put(request, _another(as_text(thing.ids[IN_PATH])))
        return request

    async def _make(self, thing: Thing, passage: Passage) -> None:
        """A text may have to be unique, or one of a few words. So a create that is not accepted gets two more tries."""
        if thing in self._of and self._of[thing].is_there:
            return
        if thing.operation in self._refused:
            raise NothingToSwap
        if not thing.signed_in:
            self._of[thing] = await self._of_an_account(thing, passage)
            return
        for one in thing.named:
            await self._make(one.thing, passage)
        maker = passage.with_control(
            self._setting.control_of(thing.request, passage.control.context, thing.operation, True)
        )
        for anew, words in ((False, True), (True, True), (True, False)):
            request = self._for_a_twin(thing, anew, words)
            probe = await self._send(maker, "for a twin", request)
            if probe.allowed or (probe.outcome.request and probe.outcome.request["access"] == "refused"):
                break
        answer, made = probe.outcome.request, list(made_by(request, probe.outcome)) if probe.allowed else []
        if answer and answer["access"] == "refused" and status_of(answer) not in (401, 404):
            self._refused.add(thing.operation)
            raise NothingToSwap
        if not made:
            raise Blind(f"{thing.operation} made nothing when it was sent as {self.user} (it answered {probe.status})")
        if not words:
            self._setting.things.written -= {text for _, text in self._setting.things.texts_of(request)}
        parents = [self._of[one.thing] for one in thing.named]
        aliases = _aliases(thing.leaves, leaves_of(probe.outcome))
        if probe.status != 201 and thing.operation not in self._makes_new:
            texts = dict(self._texts)
            self._makes_new[thing.operation] = await self._gives_new_ones(thing, maker, made[0], words)
            self._texts = texts
        is_new = probe.status == 201 or self._makes_new[thing.operation]
        self._made += [_Twin(noun, ids, thing.operation, parents, aliases, is_new=is_new) for noun, ids in made]
        self._of[thing] = self._made[-len(made)]

    def _would_harm(self, passage: Passage) -> bool:
        """Whether their own request would change something that they had before the run."""
        only_adds = passage.request["method"] == "POST" and not passage.graphql
        if not passage.writes or (only_adds and not _REMOVES.search(passage.operation)):
            return False
        named = [one for one in passage.named if one.place.part == "path"][-1:] or passage.named
        return not all(self._of[one.thing].is_new for one in named)

    def _is_their_own(self, named: Named) -> bool:
        """A number that is counted within its parent may name one of the twins as well."""
        text = as_text(named.thing.ids[named.key])
        alike = (twin for twin in self._made if twin.is_there and (named.key != "id" or twin.noun == named.thing.noun))
        return any(as_text(twin.ids.get(named.key)) == text for twin in alike)

    def forget(self, passage: Passage) -> None:
        for thing in (thing for one in passage.named for thing in one.thing.lineage):
            self._of.pop(thing, None)

    def _note(self, passage: Passage, probe: Probe, spoils: bool) -> None:
        """After a write that was accepted on the twins of a request."""
        twins = [self._of[one.thing] for one in passage.named]
        above = {parent for twin in twins for parent in twin.lineage[1:]}
        last = [twin for twin in twins if twin not in above][-1]
        if _REMOVES.search(passage.operation):
            last.gone |= bool(removed_by(passage)) and places.address_of(probe.request) == places.address_of(self._own)
        elif made := [
            one
            for one in made_by(probe.request, probe.outcome)
            if one.ids.get("id") != last.ids.get("id") or one.noun != last.noun
        ]:
            self._made += [_Twin(noun, ids, passage.operation, twins, {}) for noun, ids in made]
        if spoils or _REMOVES.search(passage.operation):
            for thing in [thing for thing, twin in self._of.items() if last in twin.lineage]:
                del self._of[thing]

    @asynccontextmanager
    async def staged(self, passage: Passage, spoils: bool) -> AsyncIterator[Stage]:
        """With `spoils`, any write that is accepted leaves the twin unfit for the next."""
        for one in passage.named:
            await self._make(one.thing, passage)
        if self._would_harm(passage):
            if len(passage.named) == 1:  # which `denied` has sent already
                raise NothingToSwap
            raise Blind(f"it would change something that {self.user} had before the run")
        self._own = request = self._translated(passage.request, passage.named, anew=spoils)
        held = []
        for one in passage.named:
            theirs, there = one.thing.ids[one.key], one.place.value(request)
            if one.thing.signed_in or as_text(theirs) != as_text(there):
                spelled = (one.spelled(there, value) for value in (theirs, swapping.made_up(theirs)))
                held += [] if self._is_their_own(one) else [Held(one.place, one.thing.name, *spelled)]

        async def send(label: str, altered: Request) -> Probe:
            probe = await self._send(passage, f"with {label}", altered)
            if passage.writes and (probe.allowed or probe.outcome.changed):
                self._note(passage, probe, spoils)
            return probe

        yield Stage(
            request, held, send, self._setting.things.written, set(), lambda record: record not in self._records
        )

    async def remove(self, ways: Mapping[str, Passage]) -> int:
        """`ways` are the requests by which the suite removed a thing, by the operation that made it.

        Returns how many twins are left.
        """
        for twin in reversed(self._made):
            if not (twin.is_there and twin.is_new) or not (passage := ways.get(twin.operation)):
                continue
            by_operation = {one.operation: one for one in reversed(twin.lineage)}
            with suppress(KeyError, Blind, Inconclusive):
                self._of = {one.thing: by_operation[one.thing.operation] for one in passage.named}
                probe = await passage.send(
                    self.user, "to remove a twin", self._translated(passage.request, passage.named), False
                )
                twin.gone = probe.allowed or probe.status == 404
        return sum(twin.is_there and twin.is_new for twin in self._made)


def removed_by(passage: Passage) -> Thing | None:
    """A name can only mislead a clean-up here, which is then counted as not done."""
    things = [one.thing for one in passage.named]
    above = {parent for thing in things for parent in thing.lineage[1:]}
    own = [thing for thing in things if thing not in above]
    ends_with_it = passage.graphql or re.search(r"(?i)(\}|delete|remove|destroy)/?$", passage.route)
    return own[0] if len(own) == 1 and ends_with_it and _REMOVES.search(passage.operation) else None
