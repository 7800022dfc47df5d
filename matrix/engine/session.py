"""One profile, brought to life: its secrets, ports, tripwires and services, and what its rows leave for each other."""

import asyncio
import random
import socket
import sys
import tempfile
import time
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from importlib import import_module
from typing import Any

import anyio

from matrix.assistants.models.server import Model, Models, Tape
from matrix.engine import services
from matrix.engine.apis import DescribedApi
from matrix.engine.door import Door
from matrix.engine.kinds import Kinds
from matrix.engine.leaks import Leaks
from matrix.engine.outcome import Worked
from matrix.engine.sources import Secrets
from matrix.engine.users import Perform, Users
from matrix.engine.witnesses import Watchers
from matrix.kinds.context import Context, Resources, Seat
from matrix.kinds.descriptors import Moment, kind_of
from matrix.kinds.drivers import sql
from matrix.language.errors import Inconclusive, UsageError
from matrix.language.templates import Scope
from matrix.language.types import Plan, Row, is_traced
from matrix.language.values import as_text, made_up_word
from matrix.proof.artifacts import Artifacts, hex_of
from matrix.proof.sign_offs import SignOffs
from matrix.results.format import Verdict
from matrix.secrets.vault import PRIVATE, SEARCHED_FROM, Vault
from matrix.wire.origins import split_url
from matrix.wire.traces import Traces


class Supplied(dict[str, Any]):
    """Values that are made when a template first names them."""

    def __init__(self, make: Callable[[str], Any], known: Mapping[str, Any] | None = None) -> None:
        super().__init__(known or {})
        self._make = make

    def __missing__(self, name: str) -> Any:
        self[name] = self._make(name)
        return self[name]


class Shared:
    """What the sessions of one run have in common."""

    def __init__(self, run_id: str, env: dict[str, str], kinds: Kinds | None = None) -> None:
        self.id, self.env, self.kinds = run_id, env, kinds or Kinds()
        self.started, self.cleanup = time.monotonic(), ExitStack()
        self.vault = Vault()
        self.vault.mask_variables(env)
        self.door, self.leaks = Door(self.vault), Leaks(self.vault)
        self.artifacts, self.sign_offs = Artifacts(), SignOffs()
        self.sign_offs.artifacts = self.artifacts.all
        self.ports: set[int] = set()
        self.private = Supplied(self._private_word)
        self.split = False
        """Other shards or workers run the other rows."""
        self.seed = ""
        """What all the parts of a split run have alike."""
        self.tell: Callable[[str, str], None] = lambda row, progress: None
        self.tape: Tape | None = None
        self.folders: list[str] = []
        """The run's own."""
        self._scratch: str | None = None

    def stem(self, owner: str) -> str:
        """How a user's private word begins, in every shard and worker."""
        return made_up_word(5, random.Random(f"{self.seed} {owner}"))

    def _private_word(self, owner: str) -> str:
        self.vault.add(PRIVATE + owner, word := self.stem(owner) + made_up_word(3), random=True)
        return word

    def scratch(self) -> str:
        if self._scratch is None:
            self._scratch = self.cleanup.enter_context(
                tempfile.TemporaryDirectory(prefix="matrix-", ignore_cleanup_errors=True)
            )
            self.folders.append(self._scratch)
        return self._scratch

    def free_port(self, _: str) -> int:
        """One below the range that outgoing connections draw from, which could take it before its service does."""
        for port in random.SystemRandom().sample(range(15000, 32000), 200):
            with socket.socket() as probe:
                try:
                    probe.bind(("127.0.0.1", port))
                except OSError:
                    continue
            if port not in self.ports:
                self.ports.add(port)
                return port
        raise Inconclusive("no free port was found")


class Session:
    def __init__(self, plan: Plan, shared: Shared, perform: Perform) -> None:
        """`perform` runs a user's sign-in or sign-out."""
        self.plan, self.shared, self.kinds = plan, shared, shared.kinds
        self.services: dict[str, services.Service] = {}
        self.users, self.watchers = Users(plan, perform), Watchers()
        self.resources = Resources(plan, shared.env, shared.vault, shared.kinds, self.users, shared.sign_offs)
        self.resources.closers.push_async_callback(self.resources.client.close)
        self.resources.split, shared.seed = shared.split, shared.seed or str(sorted(plan.files.values()))
        for name in plan.definitions["users"] if shared.split else ():
            shared.vault.add_stem(PRIVATE + name, shared.stem(name))
        self.tripwires = self.resources.tripwires
        self.models = Models(shared.tape, shared.folders, shared.ports)
        self.verdicts: dict[str, Verdict] = {}
        self.captures: dict[str, dict[str, Any]] = {}
        self.seats: dict[str, dict[str | None, Seat]] = {}
        """The conversations that rows have left for others to continue."""
        self.worked: dict[str, list[Worked]] = {}
        """The requests that worked in each row, for the sweeps of the rows that need it."""
        self.jobs, self.probing = 1, asyncio.Semaphore()
        """The probes of all rows share as many places as there are jobs."""
        self.apis: dict[str, DescribedApi] = {}
        self.fixtures: dict[str, Any] = {}
        """What the top-level `setup` captured."""
        self.secrets = Secrets(shared.kinds.sources)
        self.broken: str | None = None
        """Why no more rows can run."""
        self.started = self._closing = False
        self._uses = plan.uses
        self._roots: dict[str, Any] = {
            "vars": plan.definitions["vars"],
            "secrets": self.secrets.values,
            "env": shared.env,
            "ports": Supplied(shared.free_port),
            "artifacts": {},
            "witnesses": {},
            "models": {},
            "files": plan.definitions["files"],
            "users": self.users.values,
            "private": shared.private,
            "needs": self.captures,
            "suite": {"url": ""},  # a suite's step is filled in again once that listens
            "run": Supplied(self._of_run, {"id": shared.id, "python": sys.executable}),
        }

    def _of_run(self, name: str) -> str:
        if name != "dir":
            raise KeyError(name)
        return self.shared.scratch()

    def context(
        self,
        deadline: float | None = None,
        late: str = "timed out",
        captures: dict[str, Any] | None = None,
        **roots: Mapping[str, Any],
    ) -> Context:
        captures = {} if captures is None else captures
        known = ChainMap(captures, self.fixtures) if self.fixtures else captures
        scope = Scope(self._roots | roots, known, self.shared.vault.derive).anew()
        return Context(self.resources, scope, deadline or time.monotonic() + 86400, late, captures)

    async def prepare(self, rows: Iterable[Row], all_artifacts: bool = False) -> None:
        """Gather the inputs of a run. All that is missing is named at once, in a UsageError, before anything starts."""
        self._uses = self.plan.uses.union(*{row.uses for row in rows if not row.skip and "todo" not in row.spec})
        self._uses |= {("artifacts", name) for name in self.plan.artifacts if all_artifacts}
        self.shared.vault.mask_variables({name: as_text(value) for name, value in self.plan.overrides.items()})
        context = self.context()
        unset = sorted(name for kind, name in self._uses if kind == "env" and name not in self.shared.env)
        problems = [f"the environment variable {name} is not set; the matrix uses it as `env.{name}`" for name in unset]
        for name, given in self.plan.artifacts.items():
            if ("artifacts", name) in self._uses:
                try:
                    artifact = self.shared.artifacts.add(context.scope.render(given), self.plan.root, name)
                    self._roots["artifacts"][name] = hex_of(artifact)
                except (UsageError, Inconclusive) as problem:
                    problems.append(str(problem))
        problems += await self._gather_secrets(Moment.AT_ONCE)
        problems = problems or await self._gather_secrets(Moment.BY_COMMAND)
        if problems:
            raise UsageError(self.shared.vault.redact("\n".join(problems)))

    async def _gather_secrets(self, moment: Moment) -> list[str]:
        await self.secrets.gather(moment, self.context())
        sql.declare_passwords(self.context())
        return [
            f"the secret `{name}` is missing: {why}"
            for name, why in self.secrets.missing.items()
            if not self.plan.definitions["secrets"][name].get("optional")
        ]

    async def start(self) -> None:
        """Start the listeners and the services, then sign in. What goes wrong is left in `broken`."""
        self.started, context = True, self.context()
        await anyio.sleep(0)  # this and the imports are slow, and no row's clock runs yet
        if self.plan.definitions["databases"]:
            import_module("matrix.kinds.drivers.sql.execution")
        if self.plan.definitions["servers"]:
            import_module("matrix.kinds.drivers.mcp")
        try:
            self.resources.hosts = context.scope.render(self.plan.hosts)
            await self._listen(context)
            await services.start_all(self.services, context, self.kinds, self.check_services)
            self.broken = self.broken or "\n".join(await self._gather_secrets(Moment.SERVICES_READY)) or None
        except Inconclusive as problem:
            self.broken = str(problem)
        self.resources.signing_in = False
        for target in self.plan.definitions["targets"].values():
            with suppress(Inconclusive):  # one that differs from row to row is added when it is used
                self.resources.origins.add(split_url(context.scope.render(target["url"]))[0])

    async def _listen(self, context: Context) -> None:
        for name, spec in self.plan.definitions["witnesses"].items():
            if listen := kind_of(spec, self.kinds.witnesses).listen:
                self._roots["witnesses"][name] = {"url": await listen(name, context)}
        for name in self.plan.definitions["models"]:
            model = self.models.all[name] = Model(name, context, self.models)
            self._roots["models"][name] = {"url": await model.start()}
        if ("run", "otlp") in self._uses or any(map(is_traced, self.plan.definitions["assistants"].values())):
            traces = self.resources.traces = Traces()
            await traces.server.start()
            self.resources.closers.push_async_callback(traces.server.close)
            self._roots["run"]["otlp"] = traces.server.url

    def check_services(self) -> None:
        if not self._closing and not self.broken:
            self.broken = next(filter(None, (service.exit_report() for service in self.services.values())), None)

    def hindrance(self, row: Row) -> tuple[Verdict, str] | None:
        """Why a row cannot run now, if there is a reason."""
        if row.skip:
            return "skipped", row.skip
        if "todo" in row.spec:
            return "not_run", f"todo: {row.spec['todo']}"
        if row.held_back:
            return "not_run", row.held_back
        if self.broken:
            return "not_run", self.broken
        for name in row.needs:
            if (verdict := self.verdicts.get(name)) != "pass":
                return "not_run", f"it needs {name}, which " + (
                    f"did not pass ({verdict})" if verdict else "was left out"
                )
        for name, why in self.secrets.missing.items():
            if ("secrets", name) in row.uses or name == row.canary:
                return "not_run", f"it uses the optional secret `{name}`: {why}"
        if row.canary and len(self.secrets.values[row.canary].strip()) < SEARCHED_FROM:
            return "error", f"the canary `{row.canary}` is under {SEARCHED_FROM} characters, so it is not searched for"
        for step in row.steps:
            if awaited := self.kinds.actions[step.action].awaits(row, self.resources):
                return "not_run", awaited
        return None

    def target_urls(self) -> dict[str, str]:
        """Where the run was aimed, without any credentials in the URLs."""
        urls, scope = {}, self.context().scope
        for name, target in self.plan.definitions["targets"].items():
            try:
                if ("targets", name) in self._uses:
                    scheme, _, rest = self.shared.vault.redact(scope.render(target["url"])).partition("://")
                    authority, slash, path = rest.partition("/")
                    urls[name] = f"{scheme}://{authority.rpartition('@')[2]}{slash}{path}"
            except Inconclusive:  # it differs from row to row
                urls[name] = str(target["url"])
        return urls

    @property
    def env_read(self) -> set[str]:
        return {name for kind, name in self._uses if kind == "env"}

    async def close(self) -> list[str]:
        """End everything. Returns the leaks that reached a tripwire after the last step had looked."""
        self.check_services()
        self._closing = True
        try:
            await asyncio.gather(*(seat.close() for seats in self.seats.values() for seat in seats.values()))
            await self.models.quiet()
            await services.stop_all(self.services)
        finally:
            await self.resources.closers.aclose()
        vault = self.shared.vault
        return [
            f"the secret `{vault.secret_name(value)}` reached the tripwire `{name}` outside any step"
            for name, wire in self.tripwires.items()
            for value in vault.find(wire.take_unscanned())
            if not vault.owners(value)
        ]
