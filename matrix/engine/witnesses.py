"""`unchanged` and `changed`: reading witnesses before and after a step."""

import asyncio
from collections.abc import Mapping
from typing import Any

from matrix.engine.kinds import Kinds
from matrix.errors import Inconclusive
from matrix.expect.matchers import same
from matrix.kinds.context import Context
from matrix.observation import Finding, Observation, broken, held, unobserved


class Watch:
    def __init__(self, expect: Mapping[str, Any], kinds: Kinds, context: Context) -> None:
        self._wanted = [(key, name) for key in ("unchanged", "changed") for name in expect.get(key, ())]
        self._kinds, self._context = kinds, context
        self._before: dict[str, Any] = {}

    def __bool__(self) -> bool:
        return bool(self._wanted)

    async def _read(self, name: str, seen: Observation, second: bool) -> Any:
        return (await self._kinds.read_witness(name, self._context, seen, second, in_full=False)).value

    async def begin(self, seen: Observation) -> None:
        for _, name in self._wanted:
            self._before[name] = await self._read(name, seen, second=False)

    async def compare(self, seen: Observation, sound: bool) -> list[Finding]:
        """Read the witnesses again. `sound` says that all else about the step was as expected."""
        context, findings = self._context, []
        aside = f"it answered {seen.value('status')}, as expected, but " if sound and "status" in seen.named else ""
        waits = (context.definition("witnesses", name).get("settle", 0) for name in self._before)
        if settle := max(map(context.scope.render, waits)):
            await asyncio.sleep(settle)
        for key, name in self._wanted:
            try:
                first, second = self._before[name], await self._read(name, seen, second=True)
            except Inconclusive as problem:
                findings.append(unobserved(str(problem), key=key))
                continue
            equal = first == second and same(first, second)
            if equal == (key == "unchanged"):
                findings.append(held(key))
            elif key == "unchanged":
                changed = broken(f"{aside}witness `{name}` changed", key=key)
                findings.append(changed._replace(change=(first, second), lasting=True))
            elif not seen.error:
                findings.append(broken(f"{aside}witness `{name}` did not change", key=key))
        return findings
