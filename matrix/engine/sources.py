"""Getting the secrets of a profile, each as soon as it can be had."""

import asyncio
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

from matrix.kinds.context import Context
from matrix.kinds.descriptors import Moment, Source, kind_of
from matrix.language.errors import Inconclusive
from matrix.language.templates import Undefined
from matrix.secrets.vault import Vault

T = TypeVar("T")


class _Values(dict[str, str]):
    """A one-time code is worked out whenever a template names it."""

    def __init__(self) -> None:
        self.changing: dict[str, Callable[[], str]] = {}

    def __getitem__(self, name: str) -> str:
        return self.changing[name]() if name in self.changing else super().__getitem__(name)


class Secrets:
    def __init__(self, sources: Mapping[str, Source]) -> None:
        self._sources = sources
        self.values = _Values()
        self.missing: dict[str, str] = {}
        """Why some could not be had."""
        self._named: dict[tuple[str, str], float] = {}
        """Each seed and code that a template has just named, with when the next code comes."""
        self._spent: set[tuple[str, str]] = set()

    def _current(self, name: str, make: Callable[[str], str], period: int, seed: str, vault: Vault) -> str:
        now, code = time.time(), make(seed)
        vault.add(name, code, captured=True, short=True)
        self._named[seed, code] = now - now % period + period
        return code

    async def with_unspent_codes(self, fill: Callable[[], T]) -> T:
        """Fill templates in, once they give no one-time code that they gave here before. A provider takes it once."""
        while True:
            self._named = {}
            filled = fill()
            if not (waits := [change for code, change in self._named.items() if code in self._spent]):
                self._spent.update(self._named)
                return filled
            await asyncio.sleep(max(waits) - time.time())

    async def gather(self, moment: Moment, context: Context) -> None:
        """One that is made from another waits for it, to a later moment if need be."""
        declared, known = context.resources.plan.definitions["secrets"], -1
        while known < len(self.values) + len(self.missing):
            known = len(self.values) + len(self.missing)
            for name, spec in declared.items():
                source = kind_of(spec, self._sources)
                if source.moment > moment or name in self.values or name in self.missing:
                    continue
                try:
                    value = await source.fetch(context.scope.render(spec), context)
                    if not value.strip():
                        raise Inconclusive("what it gave is empty")
                except Inconclusive as problem:
                    needed = problem.ref if isinstance(problem, Undefined) else None
                    if not needed or needed.root != "secrets" or needed.path[0] in (*self.missing, *self.values):
                        self.missing[name] = str(problem)
                else:
                    self.values[name] = value.strip("\r\n")
                    vault, canary = context.resources.vault, spec.get("canary", False)
                    if source.current:
                        self.values.changing[name] = partial(
                            self._current, name, source.current, source.period, value, vault
                        )
                    else:
                        vault.add(name, self.values[name], random=source.random, canary=canary)
        if moment == max(Moment):
            for name in declared.keys() - self.values.keys() - self.missing.keys():
                self.missing[name] = "it is made from a secret that cannot be had before it"
