"""Getting the secrets of a profile, each as soon as it can be had."""

from collections.abc import Mapping

from matrix.kinds.context import Context
from matrix.kinds.descriptors import Moment, Source, kind_of
from matrix.language.errors import Inconclusive
from matrix.language.templates import Undefined


class Secrets:
    def __init__(self, sources: Mapping[str, Source]) -> None:
        self._sources = sources
        self.values: dict[str, str] = {}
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
                    canary = spec.get("canary", False)
                    context.resources.vault.add(name, self.values[name], random=source.random, canary=canary)
        if moment == max(Moment):
            for name in declared.keys() - self.values.keys() - self.missing.keys():
                self.missing[name] = "it is made from a secret that cannot be had before it"
