"""Running a suite: which of its requests are tried, and when the others wait."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Final

from msgspec.structs import replace

from matrix.engine.leaks import Receipt
from matrix.engine.outcome import Outcome
from matrix.engine.step import broken_off
from matrix.engine.steps import Steps
from matrix.engine.variants import Control
from matrix.expect.observation import unobserved
from matrix.kinds.drivers import http
from matrix.language.errors import Inconclusive
from matrix.language.names import is_among, is_static
from matrix.language.types import ANONYMOUS, BUILT_IN_USERS
from matrix.language.values import plural, texts_of
from matrix.probes import denials, places
from matrix.probes.suite.ledger import Ledger
from matrix.probes.suite.passage import Passage, Setting
from matrix.probes.suite.requests import Senders, request_of
from matrix.probes.suite.things import IN_PATH, Things, made_by
from matrix.probes.suite.trial import Trial, written_in
from matrix.probes.suite.twins import Twins, removed_by
from matrix.secrets.forms import encode
from matrix.wire.relay import Passing, Relay

_LULL: Final = 10.0
"""Seconds for which a trial waits until the suite's other writes have been answered."""
_CLEANUP_SECONDS: Final = 60.0
_SMALL: Final = 65_536
_STREAM_HEAD: Final = "text/event-stream"
_NO_CREDENTIAL: Final = (
    "no request of the suite worked with a credential; if it sends one in a header of its own, give a user that header"
)
_NO_REQUEST: Final = (
    "the suite sent no request to `suite.url`; point it there; "
    "tests that call the application in their own process do not pass through matrix"
)

Key = tuple[str, frozenset[str]]


def _choices(document: Any) -> Iterator[str]:
    for key, value in places.keyed(document):
        if key == "enum" and isinstance(value, str):
            yield value


class _Gate:
    """A trial holds it, so that no other request changes what the trial reads."""

    def __init__(self) -> None:
        self.lock, self._writes, self._lull = asyncio.Lock(), 0, asyncio.Event()
        self._lull.set()

    async def ask(self, passage: Passage) -> None:
        if not passage.writes:
            return await passage.passing.ask()
        self._writes += 1
        self._lull.clear()
        try:
            await passage.passing.ask()
        finally:
            self._writes -= 1
            if not self._writes:
                self._lull.set()

    async def is_quiet(self) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._lull.wait(), _LULL)
        return not self._writes


class Suite:
    def __init__(self, control: Control, steps: Steps) -> None:
        self._control, self._session, self._row = control, steps.session, steps.row
        options, context = control.step.value, control.context.apart()
        self._target, self._except, self._allow = options["target"], options.get("except", ()), options.get("allow", [])
        definition, api = context.definition("targets", self._target), steps.session.apis.get(self._target)
        self._public, self._shared = definition.get("public", ()), definition.get("shared", ())
        self._upstream = http.prepare({"target": self._target}, context)
        self._upstream.trust = self._upstream.trust[0], None, None  # a client certificate is a credential
        base = self._upstream.target.partition("?")[0].rstrip("/")
        senders = Senders(self._target, context, steps.session.users)
        things = Things(set(_choices(api.description.document if api else None)))
        self._setting = Setting(control, senders, things, api, base)
        self._names = denials.names_in(replace(control, outcome=replace(control.outcome, user=None)))
        self._twins = {name: Twins(name, self._setting) for name in self._names if name not in BUILT_IN_USERS}
        self._gate, self._ledger = _Gate(), Ledger(self._target, ("owasp:API1", "cwe:639"))
        self._taken: set[Key] = set()
        """Those that are being tried, or have been with a request that worked."""
        self._owed: set[Key] = set()
        """Reads that name nothing, and that have not yet been tried with something of the suite's in their reply."""
        self._tried: set[str] = set()
        self._untried: dict[Key, str] = {}
        self._left_out: set[str] = set()
        self._no_user: set[str] = set()
        self._removals: dict[str, Passage] = {}
        self._problems: list[Outcome] = []
        self._theirs: dict[str, str] = {}
        """The credentials of those in `denied`, with whose each is."""
        self._requests, self._signed_in = 0, False

    def _is_left_alone(self, passage: Passage) -> bool:
        def among(patterns: list[str]) -> bool:
            roots = passage.graphql.split(", ")
            return (
                all(is_among(patterns, root) for root in roots)
                if passage.graphql
                else is_among(patterns, *passage.names)
            )

        if self._except and among(self._except):
            self._left_out.add(passage.operation)
            return True
        return passage.request["method"] == "OPTIONS" or among(self._public)

    def _is_shared(self, passage: Passage) -> bool:
        return all(is_among(self._shared, name, *passage.names[1:]) for name in passage.operation.split(", "))

    def _is_due(self, passage: Passage) -> bool:
        if not passage.signed_in or not passage.passing.whole or passage.key in self._taken:
            return False
        return passage.writes or bool(passage.named) or not is_static(passage.path, "")

    async def _try(self, passage: Passage) -> Trial | None:
        """With the gate held."""
        if not await self._gate.is_quiet():
            self._untried[passage.key] = "other writes of the suite were still unanswered"
            return None
        self._taken.add(passage.key)
        trial = Trial(passage, self._session.users, self._twins, self._is_shared(passage))
        try:
            await trial.send(self._names, self._allow)
        except BaseException:  # what was found by then is kept
            self._conclude(passage, trial)
            raise
        return trial

    def _conclude(self, passage: Passage, trial: Trial) -> None:
        trial.conclude()
        own, ledger = passage.own, self._ledger
        led_on = (
            own.request and 300 <= own.request["status"] < 400 and (not passage.writes or own.request["status"] > 303)
        )
        shows_data = passage.writes or passage.named or self._is_data(passage)
        if not passage.worked or led_on:
            self._taken.discard(passage.key)
        elif shows_data:
            self._tried.add(passage.operation)
            self._untried.pop(passage.key, None)
            passage.file_under_its_route(own)
            ledger.cell(own)
        if passage.worked and not led_on and not passage.named:
            self._note_what_no_user_tried(passage, bool(shows_data))
        for tried in trial.tried:
            if passage.worked and shows_data and not led_on:
                ledger.add(passage, tried)
                self._learn_account(passage, tried.sender, tried.outcomes)
                continue
            for outcome in (outcome for outcome in tried.outcomes if outcome.verdict == "fail"):
                gave_data = any(one.leak for one in outcome.findings) or written_in(
                    outcome.seen, self._setting.things.written
                )
                if gave_data or passage.writes or (passage.named and not led_on):
                    ledger.trouble(passage, tried.sender, outcome)
            if tried.swap_found:
                passage.file_under_its_route(own)
                ledger.add_swap(passage, tried)

    def _note_what_no_user_tried(self, passage: Passage, shows_data: bool) -> None:
        if not self._twins or self._is_shared(passage):
            return
        if passage.writes and (key := self._setting.things.may_name(passage.request)):
            why = f"{passage.operation} was sent as no user, though its `{key}` may name a thing of the suite's"
            self._ledger.blind(f"{why}; give it a row with `denied`", f"`{key}` of {passage.operation}")
        media_type = passage.passing.reply.headers.get("content-type", "")
        if passage.writes or not (shows_data or is_static(passage.path, media_type)):
            self._no_user.add(passage.operation)

    def _learn_account(self, passage: Passage, sender: str, outcomes: list[Outcome]) -> None:
        for outcome in outcomes if sender in self._twins and not passage.named else ():
            if outcome.request and outcome.request["access"] == "allowed":
                self._twins[sender].learn_account(passage.own, outcome)

    def _is_data(self, passage: Passage) -> bool:
        """A read that names nothing and is no data, such as a script, is no finding and no gap."""
        media_type = passage.passing.reply.headers.get("content-type", "")
        is_json = ("json" in media_type and bool(passage.passing.reply.body)) or isinstance(
            passage.own.seen.value("json"), dict | list
        )
        return (is_json and not is_static(passage.path, media_type)) or self._brings_texts(passage)

    def _brings_texts(self, passage: Passage) -> bool:
        return bool(written_in(passage.own.seen, self._setting.things.written))

    def _take_reply(self, passage: Passage) -> None:
        passing, own, setting = passage.passing, passage.own, self._setting
        passage.take_reply()
        vault, leaks = self._session.shared.vault, self._session.shared.leaks
        for value in (value for name, value in passing.reply.raw_headers if name.lower() == b"set-cookie"):
            vault.learn(b"Set-Cookie: " + value)
        if passage.writes and len(passing.reply.body) <= _SMALL:  # such as the token of a sign-in
            vault.learn(passing.reply.body)
        where = self._row.id, own.label, "http", str(own.step.place), encode(own.seen.summary)
        if found := leaks.search(Receipt(*where, list(own.step.reveals), False, None), own.seen):
            http.show(own.seen)
            self._problems += [replace(own, findings=found, request=None)] if len(self._problems) < 20 else []
        if not passing.whole or passing.too_large:
            why = "has a body past the limit of 32 MiB, or one that cannot be unpacked, so it was passed on untried"
            self._ledger.blind(f"{passage.operation} {why}", f"a large body of {passage.operation}")
        if not passage.worked:
            return
        if passage.writes and not passage.named and passage.request["method"] == "PUT":
            for made in (made for made in made_by(passage.request, own) if IN_PATH in made.ids):
                passage.name_it(made.noun.removesuffix("s"))
        setting.things.learn(passage.request, own, passage.operation, passage.named, passage.signed_in)
        self._signed_in |= passage.signed_in
        if passage.writes and (thing := removed_by(passage)):
            self._removals.setdefault(thing.operation, passage)

    async def _pass_on(self, passage: Passage, tries: bool) -> None:
        trial = None
        async with self._gate.lock:
            if tries and self._is_due(passage):
                trial = await self._try(passage)
            asking = asyncio.ensure_future(self._gate.ask(passage))
            await asyncio.sleep(0)  # so that it counts as in flight before the gate opens
        try:
            await asking
            endless = _STREAM_HEAD in passage.passing.reply.headers.get("content-type", "")
            if not endless:
                await passage.passing.read()
            self._take_reply(passage)
        finally:
            if trial:
                self._conclude(passage, trial)
        if tries and passage.worked:
            await self._afterwards(passage, trial is not None)
        if endless:
            await passage.passing.read()

    async def _afterwards(self, passage: Passage, was_tried: bool) -> None:
        """A list that was tried while it was empty is tried again, once it has something of the suite's in it."""
        is_a_list = not passage.writes and not passage.named
        if not passage.signed_in:
            if not is_a_list or self._is_data(passage):
                self._ledger.open(passage, ANONYMOUS)
            return
        if not is_a_list or (passage.key in self._taken and not was_tried and passage.key not in self._owed):
            return
        if not self._brings_texts(passage):
            self._owed.update([passage.key] if was_tried else [])
            return
        self._owed.discard(passage.key)
        if not was_tried:
            async with self._gate.lock:
                if trial := await self._try(passage):
                    self._conclude(passage, trial)

    async def _handle(self, passing: Passing) -> None:
        self._requests += 1
        senders = self._setting.senders
        try:
            request = request_of(passing, self._target, str(self._upstream.origin))
            senders.mask(request, passing.body if passing.whole else b"")
            passage = Passage(passing, request, self._setting)
            for value in senders.credentials(request).values():
                if user := self._theirs.pop(value, None):
                    raise Inconclusive(f"the suite signed in as {user}, who is in `denied`; give it another account")
        except Exception as problem:  # it must not get in the suite's way
            self._note(problem)
            await passing.ask()
            return await passing.read()
        try:
            await self._pass_on(passage, tries=not self._is_left_alone(passage))
        except Inconclusive:  # the target gave no reply, and so the suite gets none
            raise
        except Exception as problem:
            self._note(problem)
        counts = plural(self._requests, "request"), plural(len(self._tried), "operation")
        self._session.shared.tell(self._row.id, f"{counts[0]}, {counts[1]} tried, {self._ledger.findings} found")

    def _note(self, problem: Exception) -> None:
        if len(self._problems) < 20:
            self._problems.append(
                Outcome(self._control.step, self._control.outcome.label, findings=[broken_off(problem)])
            )

    async def _sign_in(self) -> None:
        context = self._control.context
        context.resources.allow(self._upstream.origin.host, self._upstream.origin.port)
        context.resources.allow(*self._upstream.address)
        for name in self._twins:
            headers = (await self._setting.senders.context(name)).identity.headers
            self._theirs |= dict.fromkeys(
                texts_of(
                    self._setting.senders.credentials(
                        {"headers": {key.title(): value for key, value in headers.items()}}
                    )
                ),
                name,
            )

    async def _remove_twins(self) -> int:
        context = self._setting.senders.base
        context.deadline = max(context.deadline, time.monotonic() + _CLEANUP_SECONDS)
        return sum([await twins.remove(self._removals) for twins in self._twins.values()])

    async def run(self) -> None:
        control, own, relay = self._control, self._control.outcome, Relay(self._upstream, self._handle)
        if not self._names:
            raise Inconclusive("`denied` leaves nobody to try")
        await self._sign_in()
        await relay.start()
        try:
            url = f"http://127.0.0.1:{relay.port}{self._setting.base}"
            own.step = control.written.filled(control.context.scope.extended(suite={"url": url}))
            await control.perform()
        finally:
            await relay.close()
            for (operation, _), why in self._untried.items():
                self._ledger.blind(f"{operation} was passed on untried: {why}", operation)
            writers = {name for name, twins in self._twins.items() if twins.wrote}
            control.outcomes[:0] = [*self._problems, *self._ledger.close(own, writers)]
            own.suite = {"requests": self._requests, "operations": len(self._tried), "left_out": sorted(self._left_out)}
            if self._no_user:
                own.suite["no_user"] = sorted(self._no_user - self._ledger.as_users)
            own.left_behind = await self._remove_twins()
        if not self._signed_in:
            own.findings.append(unobserved(_NO_CREDENTIAL if self._requests else _NO_REQUEST, key="suite"))
