"""A program that reads a message on standard input and answers on standard output."""

from matrix.assistants.base import Conversation
from matrix.drivers import shell
from matrix.drivers.context import Context
from matrix.errors import Inconclusive
from matrix.observation import Observation, Turn
from matrix.process import Output


class Chat(Conversation):
    async def say(self, turn: Turn, context: Context, seen: Observation) -> None:
        spec = context.scope.render(self.spec)
        env = {"MATRIX_CONVERSATION": self.id, **({"TRACEPARENT": self.traceparent} if self.traced else {})}
        ran = Observation(received=seen.received)
        try:
            code = await shell.run({**spec, "env": env | spec.get("env", {}), "stdin": turn.said}, context, ran)
        finally:
            stdout, stderr = (ran.evidence[name] for name in ("stdout", "stderr"))
            assert isinstance(stdout, Output) and isinstance(stderr, Output)
            turn.target, turn.model, seen.reproduce = ran.summary, spec.get("model", ""), ran.reproduce
            turn.reply = stdout.data.decode(errors="replace").removesuffix("\n")
            turn.progress = stderr.data.decode(errors="replace").splitlines()
        stdout.text()  # raises if it was too large to keep
        if code:
            raise Inconclusive(f"the assistant's command exited with {code}")
