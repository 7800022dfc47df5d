"""Getting the secrets of a profile, each as soon as it can be had."""

from collections.abc import Callable, Mapping
from functools import partial

from matrix.kinds.context import Context
from matrix.kinds.descriptors import Moment, Source, kind_of
from matrix.language.errors import Inconclusive
from matrix.language.templates import Undefined
from matrix.secrets.vault import Vault


class _Values(dict[str, str]):
    """A one-time code is worked out whenever a template names it."""

    def __init__(self) -> None:
        self.changing: dict[str, Callable[[], str]] = {}

    def __getitem__(self, name: str) -> str:
        return self.changing[name]() if name in self.changing else super().__getitem__(name)


def _current(name: str, make: Callable[[str], str], seed: str, vault: Vault) -> str:
    vault.add(name, code := make(seed), captured=True, short=True)
    return code


class Secrets:
    def __init__(self, sources: Mapping[str, Source]) -> None:
        self._sources = sources
        self.values = _Values()
        self.missing: dict[str, str] = {}
        """Why some could not be had."""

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
                        self.values.changing[name] = partial(_current, name, source.current, value, vault)
                    else:
                        vault.add(name, self.values[name], random=source.random, canary=canary)
        if moment == max(Moment):
            for name in declared.keys() - self.values.keys() - self.missing.keys():
                self.missing[name] = "it is made from a secret that cannot be had before it"
