"""What runs round the rows of one profile: its start and `setup`, its users' routines, and its `finally`."""

from matrix.engine import apis
from matrix.engine.row import RowRun
from matrix.engine.session import Session, Shared
from matrix.engine.steps import Probes
from matrix.engine.users import SignIn
from matrix.language.errors import Inconclusive
from matrix.language.types import Plan, Row
from matrix.plan.routines import users_of
from matrix.results.format import RowResult, RunInfo


class Host:
    def __init__(self, plan: Plan, shared: Shared, probes: Probes) -> None:
        self._probes = probes
        self.session = Session(plan, shared, self._perform)
        self._running: set[RowRun] = set()
        self._results: list[RowResult] = []
        self._leaks: list[str] = []
        self._up = False
        """The services came up, so there may be something to clean up."""
        self._forced = False

    def halt(self, reason: str, force: bool) -> None:
        self._forced |= force
        for running in self._running:
            if force or running.row is self.session.plan.setup:  # a sign-in ends, so that it can be given back
                running.cut_off(reason, force)

    async def _perform(self, routine: Row, own: SignIn | None = None) -> RowResult:
        running = RowRun(routine, self.session, self._probes, own)
        if self._forced:
            return self.session.shared.door.row(routine, "not_run", "it was cut off")
        self._running.add(running)
        try:
            result = await running.run()
        finally:
            self._running.remove(running)
        self._leaks += [f"in {routine.id}, {leak}" for leak in running.leaks]
        if routine is self.session.plan.setup:
            self.session.fixtures |= running.last_captures
        self._results.append({**result, "steps": []} if own and result["verdict"] == "pass" else result)
        return result

    async def start(self) -> None:
        """What goes wrong is left in the session's `broken`."""
        session = self.session
        await session.start()
        self._up = not session.broken
        try:
            for name, target in session.plan.definitions["targets"].items() if self._up else ():
                if "openapi" in target:
                    session.apis[name] = await apis.describe(name, session.context())
        except Inconclusive as problem:
            session.broken, self._up = str(problem), False

    async def set_up(self) -> None:
        session = self.session
        if self._up and session.plan.setup and (result := await self._perform(session.plan.setup))["verdict"] != "pass":
            session.broken = f"the top-level `setup` did not pass: {result['reason']}"

    async def close(self, info: RunInfo) -> None:
        """The users whom `finally` does not need sign out before it, since it may well delete them."""
        session, cleanup, door = self.session, self.session.plan.cleanup, self.session.shared.door
        try:
            warnings = await session.users.sign_out(keep=users_of(cleanup) if cleanup else ())
            if self._up and cleanup and (result := await self._perform(cleanup))["verdict"] != "pass":
                info["problems"].append(f"the top-level `finally` did not pass: {result['reason']}")
            session.shared.vault.warnings += warnings + await session.users.sign_out()
        finally:
            info["leaks"] += self._leaks + await session.close()
        for model in session.models.all.values():
            info["leaks"] += model.finish()
            info["problems"] += map(door.note, model.problems)
        logged = [line for service in session.services.values() for line in service.printed_secrets()]
        info["logged"] = door.again([*info.get("logged", ()), *logged])
        info["routines"] = door.again([*info.get("routines", ()), *self._results])
        info["apis"] = [*info.get("apis", ()), *(api.stored for api in session.apis.values())]
        info["env"] = sorted(session.env_read.union(info.get("env", ())))
