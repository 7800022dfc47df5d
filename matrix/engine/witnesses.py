"""`unchanged` and `changed`: reading witnesses before and after a step."""

import asyncio
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from matrix.engine.kinds import Kinds
from matrix.expect.matchers import same
from matrix.expect.negation import negated
from matrix.expect.observation import Finding, Observation, broken, held, unobserved
from matrix.kinds.context import Context
from matrix.language.errors import Inconclusive


class Watchers:
    """The rows that are watching each `overlap` witness."""

    def __init__(self) -> None:
        self._watching: dict[str, list[tuple[str, set[str]]]] = {}

    @contextmanager
    def beside(self, row: str, witnesses: Iterable[str]) -> Iterator[set[str]]:
        """The other rows that watch one of some witnesses at any time meanwhile."""
        others: set[str] = set()
        lists = [self._watching.setdefault(name, []) for name in witnesses]
        for watching in lists:
            for name, met in watching:
                met.add(row)
                others.add(name)
            watching.append((row, others))
        try:
            yield others
        finally:
            for watching in lists:
                watching[:] = [entry for entry in watching if entry[1] is not others]


class Watch:
    def __init__(self, expect: Mapping[str, Any], kinds: Kinds, context: Context, others: Collection[str] = ()) -> None:
        """`others` are the rows that watch beside this one, any of which may be the one that causes a change."""
        self._others = others
        self.changed: list[str] = []
        self.readings: dict[str, tuple[Any, Any]] = {}
        self._wanted = [(key, name) for key in ("unchanged", "changed", "either") for name in expect.get(key, ())]
        self._negated = [(key, name) for key in ("unchanged", "changed") for name in expect.get("not", {}).get(key, ())]
        self._kinds, self._context = kinds, context
        self._before: dict[str, Any] = {}

    async def _read(self, name: str, seen: Observation, second: bool) -> Any:
        return (await self._kinds.read_witness(name, self._context, seen, second, in_full=False)).value

    async def begin(self, seen: Observation) -> None:
        for name in dict.fromkeys(name for _, name in (*self._wanted, *self._negated)):
            self._before[name] = await self._read(name, seen, second=False)

    def _suspects(self) -> list[str]:
        return [f", while these watched it too: {', '.join(sorted(self._others))}"] if self._others else []

    async def compare(self, seen: Observation, sound: bool) -> list[Finding]:
        """Read the witnesses again. `sound` says that all else about the step was as expected."""
        context = self._context
        aside = f"it answered {seen.value('status')}, as expected, but " if sound and "status" in seen.named else ""
        waits = (context.definition("witnesses", name).get("settle", 0) for name in self._before)
        if settle := max(map(context.scope.render, waits)):
            await asyncio.sleep(settle)
        return [*await self._compare(self._wanted, seen, aside), *negated(await self._compare(self._negated, seen, ""))]

    async def _compare(self, wanted: list[tuple[str, str]], seen: Observation, aside: str) -> list[Finding]:
        findings = []
        for key, name in wanted:
            try:
                first, second = self._before[name], await self._read(name, seen, second=True)
            except Inconclusive as problem:
                findings.append(unobserved(str(problem), key=key))
                continue
            equal = first == second and same(first, second)
            if not equal:
                self.changed.append(name)
            self.readings[name] = first, second
            if key == "either" or equal == (key == "unchanged"):
                findings.append(held(key))
            elif key == "unchanged":
                changed = broken(f"{aside}witness `{name}` changed", *self._suspects(), key=key)
                findings.append(replace(changed, change=(first, second), lasting=True))
            elif not seen.error:
                findings.append(broken(f"{aside}witness `{name}` did not change", key=key))
        return findings
