"""A program that reads a message on standard input and answers on standard output."""

from typing import Final

from matrix.assistants.base import Conversation, scripted
from matrix.assistants.keys import TRACED
from matrix.expect.observation import Observation, Turn
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Protocol
from matrix.kinds.drivers import shell
from matrix.language import scalars as s
from matrix.language.errors import Inconclusive
from matrix.language.fields import PROCESS_FIELDS
from matrix.language.shapes import Field


class Chat(Conversation):
    async def say(self, turn: Turn, context: Context, seen: Observation) -> None:
        spec = context.scope.render(self.spec)
        env = {"MATRIX_CONVERSATION": self.id, **({"TRACEPARENT": self.traceparent} if self.traced else {})}
        ran = Observation()
        try:
            code = await shell.run({**spec, "env": env | spec.get("env", {}), "stdin": turn.said}, context, ran)
        finally:
            stdout, stderr = (ran.named[name].raw for name in ("stdout", "stderr"))
            seen.absorb(ran)
            turn.target, turn.model, seen.reproduce = ran.summary, spec.get("model", ""), ran.reproduce
            turn.reply = stdout.data.decode(errors="replace").removesuffix("\n")
            turn.progress = stderr.data.decode(errors="replace").splitlines()
        stdout.text()  # raises if it was too large to keep
        if code:
            turn.failed = True
            raise Inconclusive(f"the assistant's command exited with {code}")


PROTOCOL: Final = Protocol(
    keys={**PROCESS_FIELDS, "model": Field(s.FILLED, "A name for reports"), "tools": TRACED},
    start=Chat,
    shows=lambda spec: ("progress",),
    stand_in=scripted,
)
