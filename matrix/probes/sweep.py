"""`sweep`: all that can be read of a target, read as everyone. The leak scan of each reply is the test."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Final, NamedTuple
from urllib.parse import urljoin, urlsplit

from msgspec.structs import replace

from matrix.engine.leaks import content_of
from matrix.engine.outcome import Outcome, Worked
from matrix.engine.session import Session
from matrix.engine.variants import Control, Variant, answered
from matrix.expect.observation import Finding, Observation, broken, unobserved
from matrix.kinds.actions.sweep import options_of
from matrix.kinds.context import Context, finish, until
from matrix.kinds.drivers import http, operations
from matrix.language.errors import Inconclusive
from matrix.language.types import ANONYMOUS, BUILT_IN_USERS, Row
from matrix.language.values import plural
from matrix.probes import searches
from matrix.probes.readings import Reading, Readings
from matrix.probes.refusals import failed_check
from matrix.results.access import status_of

_LIMIT: Final = 5000
_AT_ONCE: Final = 8
_HOPS: Final = 3
_IN_FULL: Final = 20
"""Of the readings that went wrong in one way, so many are stored."""
_PROOFS: Final = 3
"""So many readings are tried before a session counts as ended, since one may have changed for another reason."""
_ENDINGS: Final = 5
"""A session that so many routes seem to end does not last anyway."""
_NARROW: Final = "narrow it with `{target, except: [GET /path/*], as: [USER]}`"


class Answer(NamedTuple):
    reading: Reading
    outcome: Outcome
    status: int
    allowed: bool
    own_word: bool
    """It held a private word of its reader's."""

    @property
    def gist(self) -> tuple[int, bool, bool]:
        return self.status, self.allowed, self.own_word


async def _read(reading: Reading, outcome: Outcome, context: Context) -> list[Finding]:
    status = outcome.request["status"] if outcome.request else 0
    allowed = outcome.request and outcome.request["access"] == "allowed" and status < 300
    if reading.protected and outcome.user == ANONYMOUS and allowed:
        advice = "if it is open on purpose, list it in the target's `public`"
        why = f"anonymous was answered {status} by {reading.route}, which the description protects; {advice}"
        return [replace(broken(why), breach=True)]
    if status in (502, 503, 504):
        return [unobserved(f"it was answered {status}, so nothing was shown")]
    return await answered(outcome, context)


def _holds_own_word(name: str, seen: Observation, context: Context) -> bool:
    vault = context.resources.vault
    found = {word for channel in seen.channels if channel.searched for word in vault.find(content_of(channel))}
    return any(name in vault.owners(word) for word in found - vault.find(seen.sent.text if seen.sent else ""))


class Sweep:
    def __init__(self, control: Control, session: Session, row: Row, worked: list[Worked]) -> None:
        self._control, self._session, options = control, session, options_of(control.step.value)
        self._target, self._seen = options["target"], control.outcome.seen
        users = [name for name in session.plan.definitions["users"] if name not in BUILT_IN_USERS]
        self._names: list[str] = options.get("as", [ANONYMOUS, *users])
        self._users = [name for name in self._names if name != ANONYMOUS]
        self._readings = Readings(options, control.context, session, row, worked)
        self._answers: dict[str, dict[str, Answer]] = {name: {} for name in (ANONYMOUS, *self._names)}
        self._unknown = set[str]()
        """The users who were told that they are not signed in."""
        self._endings: list[str] = []
        """The routes that ended a session."""
        self._not_followed: list[str] = []
        self._sent, self._troubled = 0, Counter[str]()

    async def _acting(self, name: str) -> Context:
        context = replace(self._control.context, captures={}, seats={}, marked_writes=False)
        identity = await until(context.deadline, context.late, self._session.users.identity(name, context))
        return context.acting(replace(identity, sole=True, jar=identity.jar and identity.jar.copy()))

    def _onward(self, reading: Reading, seen: Observation, context: Context) -> Reading | None:
        """Where a redirect leads, if that is on the target."""
        if not 300 <= seen.value("status") < 400 or not (location := seen.value("headers").get("location")):
            return None
        here = http.prepare(reading.request, context).url
        there = urlsplit(urljoin(here, location))._replace(fragment="")
        if there[:2] != urlsplit(here)[:2] or reading.hops == _HOPS:
            self._not_followed.append(f"{reading.route}: to {there.hostname}")
            return None
        if self._readings.is_left_out(f"GET {there.path}", f"GET {there.path}"):
            return None
        return Reading(reading.route, {"target": self._target, "url": there.geturl()}, None, hops=reading.hops + 1)

    async def _send(self, name: str, reading: Reading, only_to_check: bool = False) -> Answer:
        control, context, onward = self._control, await self._acting(name), None
        variant = Variant(f"{reading.route} as {name}", "sweep", context, reading.request, partial(_read, reading))
        outcome = await control.send(replace(variant, of_a_sweep=True, outline=reading.outline))
        seen, request = outcome.seen, outcome.request
        allowed = bool(request and request["access"] == "allowed" and request["status"] < 300)
        own_word = allowed and name != ANONYMOUS and _holds_own_word(name, seen, context)
        answer = Answer(reading, outcome, status_of(request) if request else 0, allowed, own_word)
        if only_to_check:
            outcome.request = None
        else:
            await searches.compare(control, outcome, context)
            self._sent += 1 + len(seen.pages)
            self._answers[name][reading.key] = answer
        if request and not only_to_check:
            described = [one for one in operations.own_refusals(outcome.step, context) if "status" in one]
            if answer.status == 401 and not operations.is_described(seen, described):
                self._unknown.add(name)
            if request["access"] != "refused" and outcome.verdict == "pass":
                onward = self._onward(reading, seen, context)
            if outcome.verdict == "fail":
                request["access"], request["denied"] = "through", True
            elif request["access"] == "refused" and name != ANONYMOUS:
                self._seen.relies_on.append({"kind": "user", "name": name})
            if seen.may_go_on:
                why = f"in {reading.route}, {seen.may_go_on}, or list the route in the sweep's `except`"
                self._seen.doubt(why, f"the list of {reading.route}")
            self._seen.relies_on += seen.relies_on
        self._troubled[outcome.verdict] += 1
        if outcome.verdict == "pass" or self._troubled[outcome.verdict] > _IN_FULL:
            outcome.folded, outcome.seen = True, Observation(registered=seen.registered)
        if self._sent > _LIMIT:
            raise Inconclusive(f"with their pages, its requests are past the limit of {_LIMIT:,}; {_NARROW}")
        if onward:
            await self._send(name, onward)
        return answer

    async def _send_all(self, readings: Sequence[Reading]) -> None:
        if (count := self._sent + len(readings) * len(self._names)) > _LIMIT:
            raise Inconclusive(f"it would send {count:,} requests, past the limit of {_LIMIT:,}; {_NARROW}")
        pending = ((name, reading) for reading in readings for name in self._names)

        async def work() -> None:
            for name, reading in pending:
                await self._send(name, reading)

        workers = [asyncio.create_task(work()) for _ in range(_AT_ONCE)]
        try:
            await asyncio.gather(*workers)
        finally:
            await finish(*workers)

    def _proofs(self, name: str) -> list[Answer]:
        """The answers that a user got and `anonymous` did not, which show that their session worked."""
        anyones, theirs = self._answers[ANONYMOUS], self._answers[name]
        unlike = [one for key, one in theirs.items() if key not in anyones or one.gist != anyones[key].gist]
        worked = (one for one in unlike if one.allowed or (one.status == 403 and one.reading.key in anyones))
        usable = (one for one in worked if one.reading.route not in self._endings and one.outcome.verdict == "pass")
        return sorted(usable, key=lambda one: (not one.own_word, not one.allowed))

    async def _works(self, name: str) -> bool | None:
        """Whether a user's session does now. None if nothing could show it."""
        context, proofs = await self._acting(name), self._proofs(name)
        if context.definition("users", name).get("check"):
            return not await failed_check(name, context, self._seen)
        # With no answer to `anonymous` beside it, any one of them may be open to all.
        unsure = ANONYMOUS not in self._names and not any(one.own_word for one in proofs)
        if not unsure and proofs:
            proofs = [one for one in proofs[:_PROOFS] if one.own_word == proofs[0].own_word]
        for proof in proofs:
            again = await self._send(name, proof.reading, only_to_check=True)
            if (again.gist == proof.gist or again.own_word) != unsure:
                return not unsure
        return unsure if proofs else None

    async def _sign_in_again(self, name: str, why: str) -> None:
        self._session.users.expire(name)
        if await self._works(name) is False:
            raise Inconclusive(f"{why}, and signing in again did not help; give them a `sign_in` that does")

    async def _read_again(self, name: str) -> None:
        """One at a time, to see which route ends the session. What was refused goes first, since that is not it."""
        why, earlier = f"the session of {name} did not work after their last read", self._answers[name]
        for answer in earlier.values():
            if answer.outcome.request and answer.outcome.request["access"] == "refused":
                answer.outcome.request["access"] = "unclear"
        self._answers[name] = {key: one for key, one in earlier.items() if one.outcome.verdict != "pass"}
        self._unknown.discard(name)
        await self._sign_in_again(name, why)
        for answer in sorted(earlier.values(), key=lambda one: one.status < 400):
            reading = answer.reading
            if reading.hops or reading.route in self._endings or answer.outcome.verdict != "pass":
                continue
            await self._send(name, reading)
            if await self._works(name) is not False:
                continue
            self._endings.append(reading.route)
            await self._sign_in_again(name, why)
            await self._send(name, reading, only_to_check=True)
            if len(self._endings) > _ENDINGS or await self._works(name):
                raise Inconclusive(f"{why}, and ended again with no route to blame; give them a `renew`")
            await self._sign_in_again(name, why)

    async def _check_session(self, name: str) -> None:
        """A user whose session has ended reads what `anonymous` does, and so cannot show what users get to see."""
        works = await self._works(name)
        turned_away = any(not one.allowed for one in self._answers[name].values())
        if works is False or (works is None and turned_away and name in self._session.plan.sign_ins):
            await self._read_again(name)
        anyones, theirs = self._answers[ANONYMOUS], self._answers[name].items()
        unlike = any(one.status not in (401, anyones[key].status if key in anyones else 401) for key, one in theirs)
        checked = self._session.plan.definitions["users"][name].get("check")
        if name in self._unknown and not unlike and not checked:
            why = "a 401 says that their sign-in is broken"
            raise Inconclusive(f"{name} was answered only as one who is not signed in, and {why}")

    def _statuses(self, name: str) -> dict[str, list[int]]:
        by_route: dict[str, list[int]] = {}
        for answer in self._answers[name].values():
            by_route.setdefault(answer.reading.route, []).append(answer.status)
        return by_route

    def _add_doubts(self, readings: list[Reading], answers: list[Answer]) -> None:
        described = any(reading.operation for reading in readings)
        if described and not any(one.reading.operation and one.allowed for one in answers):
            why = f"no operation of the description of `{self._target}` could be read; check its base path"
            self._seen.doubt(why, f"the description of {self._target}")
        answering = {one.reading.route for one in answers if one.allowed}
        answering |= {reading.route for reading in readings if not reading.operation}
        for name in self._users:
            for route, statuses in self._statuses(name).items():
                if route in answering and min(statuses) >= 500:
                    why = f"{route} gave {name} only a server's error, which may hide what it would have given"
                    self._seen.doubt(why, f"{route} as {name}")
        if len(self._users) > 1 and not any(one.own_word for one in answers):
            why = f"in the sweep of `{self._target}` no private word came back to its owner, so no leak could show"
            advice = "store `private.NAME` as that user, in this row or one that it needs"
            self._seen.doubt(f"{why}; {advice}", f"no private word in {self._target}")

    def _sum_up(self, readings: list[Reading], answers: list[Answer]) -> None:
        got = (one.outcome for one in answers if not one.reading.hops)
        read = Counter(outcome.user for outcome in got if outcome.request and outcome.request["status"] < 300)
        self._seen.whole("read", read.total())
        lines = [f"{plural(self._sent, 'request')} to {plural(len({one.route for one in readings}), 'route')}"]
        lines += [f"{name} was answered 2xx {plural(read[name], 'time')}" for name in self._names]
        lines += [
            f"{count - _IN_FULL} more that {'failed' if verdict == 'fail' else 'did not pass'} are not shown"
            for verdict, count in self._troubled.items()
            if verdict != "pass" and count > _IN_FULL
        ]
        own, unsent = self._control.outcome, list(dict.fromkeys([*self._readings.writing, *self._endings]))
        own.swept, own.unswept = self._sent, unsent
        notes = {
            "read": lines,
            "not filled in": self._readings.unfilled,
            "left out": [*self._readings.left_out, *unsent],
            "not followed": self._not_followed,
            "answered 5xx": [f"{one.reading.route} as {one.outcome.user}" for one in answers if one.status >= 500],
        }
        for heading, texts in notes.items():
            self._seen.note(heading, "\n".join(dict.fromkeys(texts)))

    async def run(self) -> None:
        readings = self._readings.all()
        await self._send_all(readings)
        found = {key for answers in self._answers.values() for key, one in answers.items() if one.status != 404}
        await self._send_all(
            [other for one in readings if one.key in found for other in self._readings.variations(one)]
        )
        for name in self._users:
            await self._check_session(name)
        answers = [answer for name in self._names for answer in self._answers[name].values()]
        self._add_doubts(readings, answers)
        self._sum_up(readings, answers)
        await self._control.perform()
