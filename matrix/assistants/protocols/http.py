"""Any chat endpoint, described by a request and JSONPaths."""

from collections.abc import Mapping
from typing import Any, Final, Self

from msgspec.structs import replace

from matrix.assistants.base import Conversation, scripted
from matrix.assistants.keys import BLOCKED
from matrix.assistants.protocols import described
from matrix.expect.captures import find_capture
from matrix.expect.observation import Observation, Turn
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Protocol
from matrix.language.errors import Inconclusive
from matrix.language.fields import REQUEST, START
from matrix.language.shapes import Field
from matrix.language.values import as_text
from matrix.wire.calls import Call


class Chat(Conversation):
    _captures: dict[str, Any] | None = None
    _borrowed: Mapping[str, Any] = {}
    """What names another's conversation, in place of what this one's `start` captures."""

    def _borrow(self, other: Self) -> None:
        how, captured = self.spec.get("start", {}).get("capture", {}), other._captures or {}
        self._borrowed = {name: value for name, value in captured.items() if not how[name].get("secret")}
        self._captures = captured if how and len(self._borrowed) == len(how) else None

    def fork(self, lent: bool = False) -> Self:
        copy = super().fork()
        if lent:
            copy._borrow(self)
        return copy

    def join(self, other: Self) -> None:
        super().join(other)
        self._borrow(other)

    def _call(self, key: str, context: Context) -> Call:
        context = replace(context, scope=context.scope.extended(self._captures))
        request = {name: value for name, value in self.spec[key].items() if name != "capture"}
        return self.prepare(context.scope.render(request), context, self._captures)

    async def open(self, turn: Turn, context: Context, seen: Observation) -> None:
        if self._captures is not None or "start" not in self.spec:
            return
        started, captures, vault = Observation(), {}, context.resources.vault
        try:
            await self.request(self._call("start", context), context, started)
        finally:
            seen.absorb(started)
        started.parse("body")
        for name, how in context.scope.render(self.spec["start"].get("capture", {})).items():
            found, _ = find_capture(how, started, "body")
            if len(found) != 1:
                raise Inconclusive(f"the assistant's `start` found {len(found)} values for `{name}`, expected one")
            captures[name] = found[0]
            if how.get("secret"):
                vault.add(name, as_text(found[0]), captured=True)
                seen.issued.add(as_text(found[0]).strip())
        self._captures = {**captures, **self._borrowed}

    async def say(self, turn: Turn, context: Context, seen: Observation) -> None:
        reader = described.DescribedReader(described.filled(self.spec, context.scope.render), turn, self.calls)
        await self.ask(self._call("resume" if turn.resumes else "send", context), reader, context, seen)

    async def stop(self, turn: Turn, context: Context, seen: Observation) -> None:
        if "stop" in self.spec:
            await self.request_aside(self._call("stop", context), context, seen)

    @property
    def ends_after_stop(self) -> bool:
        return "stop" in self.spec and "calls" in self.spec.get("tools", ())


PROTOCOL: Final = Protocol(
    keys={
        "send": Field(
            REQUEST, "May use `turn.text`, `turn.conversation`, `turn.history` and `turn.messages`", required=True
        ),
        **described.READING_KEYS,
        "blocked": BLOCKED,
        "start": Field(START, "Sent before a conversation's first turn"),
        "stop": Field(REQUEST, "Sent by `stop_after`"),
        "resume": Field(REQUEST, "Sent by `resume`; may use `turn.approved` and `turn.paused`"),
    },
    start=Chat,
    shows=described.shows,
    rules=(described.pause_rule,),
    stand_in=scripted,
)
