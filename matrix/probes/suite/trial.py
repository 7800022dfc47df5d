"""The variants of one request of the suite, and what they come to once that request has been answered."""

import html
from collections.abc import Mapping
from functools import partial
from urllib.parse import unquote_plus

from msgspec import Struct, field
from msgspec.structs import replace

from matrix.engine.outcome import Outcome
from matrix.engine.users import Users
from matrix.engine.variants import Variant
from matrix.expect.observation import Finding, Observation, Shown, broken, unobserved
from matrix.kinds.context import Context
from matrix.language.errors import Inconclusive
from matrix.language.types import BUILT_IN_USERS, FORGED, Request
from matrix.language.values import to_json
from matrix.probes import forgery, swapping
from matrix.probes.denials import Denials
from matrix.probes.fixtures import Stopped
from matrix.probes.probing import Blind, reached
from matrix.probes.refusals import Refusal
from matrix.probes.suite.passage import Passage
from matrix.probes.suite.twins import Twins
from matrix.probes.swapping import NothingToSwap, Swap
from matrix.wire import archives


class Tried(Struct):
    """What came of one sender."""

    sender: str
    outcomes: list[Outcome] = field(default_factory=list)
    swaps: int | None = None
    """How many probes `swap` sent, if it came to an end."""
    swap_found: bool = False
    swap_note: str = ""
    blind: dict[str, str] = field(default_factory=dict)
    """Why `swap` showed nothing, by the field."""


class _Denials(Denials):
    """For one sender. The suite sends the control itself, afterwards."""

    def __init__(self, passage: Passage, users: Users) -> None:
        super().__init__(replace(passage.control, outcomes=[]), users)
        self._passage = passage

    async def _variant(
        self, name: str, way: forgery.Way, only: str | None, preflighted: bool
    ) -> tuple[Context, Request]:
        if name == FORGED:
            return await super()._variant(name, way, only, preflighted)
        return await self._passage.setting.senders.another(name, self._passage.request)

    async def send(self, name: str) -> list[Outcome]:
        await self._send_as(name)
        return self._control.outcomes

    def conclude(self) -> None:
        self._conclude()


def written_in(seen: Observation, written: set[str]) -> str | None:
    """A text of the suite's that a reply holds, and its request did not."""
    sent = f"{seen.sent.text}\n{unquote_plus(seen.sent.target)}\n{unquote_plus(seen.sent.body)}" if seen.sent else ""
    for page in (seen, *seen.pages):
        is_json = isinstance(page.value("json"), dict | list)
        body = "\n".join(swapping.texts_in(page)) if is_json else html.unescape(page.value("body") or "")
        body += "\n" + "\n".join(page.value("headers").values()) if "headers" in page.named else ""
        if "body bytes" in page.named and archives.is_archive(raw := page.value("body bytes").data):
            body += html.unescape(archives.unpacked(raw)[0].decode(errors="replace"))
        found = [text for text in written if text in body and text not in sent and to_json(text)[1:-1] not in sent]
        if found:
            return max(found, key=lambda text: (len(text), text))
    return None


def _leads_alike(variant: Outcome, own: Outcome) -> bool:
    """A write that worked is often answered with a redirect."""
    answers = [(one.seen.value("status"), one.seen.value("headers").get("location")) for one in (variant, own)]
    return (
        answers[0] == answers[1]
        and answers[0][0] in (302, 303)
        and bool(own.seen.sent and own.seen.sent.effect == "write")
    )


class Trial:
    def __init__(self, passage: Passage, users: Users, twins: Mapping[str, Twins], shared: bool) -> None:
        """With `shared`, the operation is open to every user who is signed in."""
        self._passage, self._users, self._twins, self._shared = passage, users, twins, shared
        self._denials: list[_Denials] = []
        self.tried: list[Tried] = []

    async def _must_be_refused(self, name: str) -> list[Outcome]:
        self._denials.append(denials := _Denials(self._passage, self._users))
        return await denials.send(name)

    async def _may_read(self, name: str) -> list[Outcome]:
        """All pages of a read that names nothing. Any answer will do, if it holds nothing that the suite wrote."""
        passage = self._passage
        control, refusal = replace(passage.control, outcomes=[]), Refusal(passage.control, name, name)

        async def read(outcome: Outcome, context: Context) -> list[Finding]:
            request, seen = outcome.request, outcome.seen
            if request and request["access"] == "refused":
                return await refusal.read(outcome, context)
            if why := seen.pages_unread:
                seen.pages_unread = None
                seen.doubt(why, "pages")
            if request and request["access"] != "allowed":
                seen.doubt(f"{name} was answered {request['status']}, which neither allows nor refuses it")
            return await reached(outcome, context)

        try:
            context, request = await passage.setting.senders.another(name, passage.request)
        except Inconclusive as problem:
            return [Outcome(control.step, f"{control.outcome.label}, as {name}", findings=[unobserved(str(problem))])]
        outcome = await control.send(Variant(f"as {name}", "denied", context, request, read, of_a_sweep=True))
        if outcome.request:
            outcome.request["denied"] = True
        return [outcome]

    async def _as_a_user(self, name: str) -> list[Outcome]:
        """An earlier request of the suite may have ended their session, so they get one more sign-in."""
        send = self._must_be_refused if self._passage.named else self._may_read
        outcomes = await send(name)
        if any(one.verdict == "error" and one.request and one.request["access"] != "allowed" for one in outcomes):
            self._users.expire(name)
            outcomes = await send(name)
        return outcomes

    async def _swap(self, tried: Tried, allow: list[str]) -> None:
        passage, twins = self._passage, self._twins[tried.sender]
        for spoils in (False, True):
            staged = partial(twins.staged, passage, spoils)
            parties, watched = f"{tried.sender} used the suite's", bool(passage.setting.witnesses)
            swap = Swap(staged, parties, not passage.writes, watched, afresh=False)
            note, tried.blind = "", {}
            try:
                note = "" if await swap.run(passage.operation, allow) else "the same values"
            except NothingToSwap:
                note = f"{tried.sender} may not make such things"
            except Stopped as stop:
                swap.findings.append(stop.outcome)
            except (Blind, Inconclusive) as why:
                twins.forget(passage)
                tried.blind["the twin"] = str(why)
                if not swap.findings:
                    continue
            tried.blind |= {f"`{name}`": why for name, why in swap.blind.items()}
            tried.swaps, tried.swap_note = swap.sent, note
            tried.swap_found = any(outcome.verdict == "fail" for outcome in swap.findings)
            for outcome in swap.findings:
                outcome.request = None  # the twin's request is no cell of the grid
                tried.outcomes.append(outcome)
            return

    async def send(self, names: list[str], allow: list[str]) -> None:
        passage = self._passage
        for name in names:
            is_a_user = name not in BUILT_IN_USERS
            if is_a_user and (self._shared or (passage.writes and not passage.named)):
                continue
            self.tried.append(tried := Tried(name))
            tried.outcomes += await (self._as_a_user(name) if is_a_user else self._must_be_refused(name))
        for tried in self.tried if passage.named else ():
            if tried.sender in self._twins and all(outcome.verdict == "pass" for outcome in tried.outcomes):
                await self._swap(tried, allow)

    def conclude(self) -> None:
        """Once the suite's own request has been answered, or has not."""
        passage = self._passage
        if passage.worked:
            for denials in self._denials:
                denials.conclude()
        for tried in self.tried:
            for outcome in tried.outcomes:
                if (
                    outcome.request
                    and outcome.verdict == "error"
                    and passage.worked
                    and _leads_alike(outcome, passage.own)
                ):
                    where = Shown(outcome.seen.value("headers").get("location"))
                    outcome.findings = [
                        broken(
                            f"{tried.sender} got through: it was sent on to ", where, ", as the suite was", key="denied"
                        )
                    ]
                if outcome.request and outcome.verdict != "fail":
                    self._look_for_texts(tried.sender, outcome)
                if outcome.request and outcome.verdict == "fail":
                    outcome.request["access"], outcome.request["user"] = "through", tried.sender
                    outcome.request["denied"] = True
                outcome.findings = [replace(one, breach=one.state == "broken") for one in outcome.findings]
                passage.file_under_its_route(outcome)

    def _look_for_texts(self, sender: str, outcome: Outcome) -> None:
        if text := written_in(outcome.seen, self._passage.setting.things.written):
            outcome.findings.append(broken(f"{sender} got what the suite wrote: ", Shown(text), key="denied"))
