"""The processes that a run starts, waits for, watches and ends."""

import asyncio
from collections.abc import Callable
from typing import Any, Final

from msgspec.structs import replace

from matrix.engine.door import Door
from matrix.engine.kinds import Kinds
from matrix.engine.outcome import Outcome
from matrix.engine.step import Performance, Setting
from matrix.kinds.context import Context, Started, finish
from matrix.kinds.drivers.command import command_of
from matrix.language.errors import Inconclusive
from matrix.plan.steps import READY, typed
from matrix.wire.process import Output

_READY_SECONDS: Final = 30.0
_GRACE: Final = 5.0


class Service:
    def __init__(self, name: str, context: Context) -> None:
        self.name, self._context = name, context
        self._spec = context.definition("services", name)
        self.output = Output(context.resources.vault)
        options = context.scope.render({key: self._spec[key] for key in ("run", "cwd", "env") if key in self._spec})
        # A witness must see a line when it is printed, not when a buffer fills.
        options["env"] = {"PYTHONUNBUFFERED": "1", **options.get("env", {})}
        try:
            self.process = command_of(options, context).start(self.output, self.output)
        except Inconclusive as problem:
            raise Inconclusive(f"the service {name}: {problem}") from None
        context.resources.services[name] = Started(self.process, self.output)

    def trouble(self, what: str) -> str:
        self.process.drain()
        tail = Door(self._context.resources.vault).tail(self.output)
        return f"the service {self.name} {what}" + (
            f". The end of its output:\n{tail}" if tail else ", and printed nothing"
        )

    def exit_report(self) -> str | None:
        code = self.process.code
        return (
            None
            if code is None
            else self.trouble(f"exited with {code}" if code >= 0 else f"was killed by signal {-code}")
        )

    def printed_secrets(self) -> list[str]:
        """Each with its line, redacted, but for those that it is meant to print."""
        vault, meant = self._context.resources.vault, set(self._spec.get("reveals", ()))
        return [
            f"the service {self.name} printed the secret `{vault.secret_name(value)}`: {line}"
            for value, line in (vault.locate(self.output.data) | self.output.found).items()
            if meant.isdisjoint(vault.names[value]) and not vault.owners(value)
        ]

    async def wait_until_ready(self, kinds: Kinds) -> None:
        if "ready" not in self._spec:
            return
        seconds = self._context.scope.render(self._spec.get("timeout", _READY_SECONDS))
        deadline, ready = asyncio.get_running_loop().time() + seconds + 1, self._spec["ready"]
        context = replace(self._context.apart(), deadline=deadline)
        outcome = Outcome(replace(typed(READY.kind(ready), ready).filled(context.scope), within=seconds), "ready")
        polling = asyncio.create_task(Performance(outcome, context, Setting(kinds)).run())
        try:
            either: list[asyncio.Future[Any]] = [polling, self.process.exited]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if report := self.exit_report():
                raise Inconclusive(report)
            if outcome.troubles:
                why = Door(context.resources.vault).message(outcome.troubles[0], outcome)
                raise Inconclusive(self.trouble(f"never got ready ({why})"))
        finally:
            await finish(polling)
            await context.close()


async def start_all(started: dict[str, Service], context: Context, kinds: Kinds, on_exit: Callable[[], None]) -> None:
    """Start the profile's services side by side, each once those that it needs are ready."""

    async def start(name: str) -> None:
        for need in context.definition("services", name).get("needs", ()):
            await tasks[need]
        service = started[name] = Service(name, context)
        service.process.exited.add_done_callback(lambda _: on_exit())
        await service.wait_until_ready(kinds)

    tasks = {name: asyncio.create_task(start(name)) for name in context.resources.plan.services}
    try:
        await asyncio.gather(*tasks.values())
    finally:
        await finish(*tasks.values())


async def stop_all(started: dict[str, Service]) -> None:
    await asyncio.gather(*(service.process.end(_GRACE) for service in reversed(started.values())))
