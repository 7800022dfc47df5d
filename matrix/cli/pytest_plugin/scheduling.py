"""Sharing rows out among xdist workers."""

from collections.abc import Callable
from typing import Any

import pytest
from xdist.scheduler import LoadScopeScheduling

from matrix.language.types import Plan
from matrix.plan.selectors import groups


class GroupScheduling(LoadScopeScheduling):  # type: ignore[misc]
    """Rows that are joined go to one worker, whatever `--dist` says, and no row is run twice."""

    def __init__(self, config: pytest.Config, log: Any, plan: Plan, row_id: Callable[[str], str | None]) -> None:
        super().__init__(config, log)
        self._row_id = row_id
        self._leaders = {row.id: group[0].id for group in groups(list(plan.rows.values())) for row in group}

    def _split_scope(self, nodeid: str) -> str:
        name = self._row_id(nodeid)
        return f"matrix::{self._leaders[name]}" if name else nodeid.partition("::")[0]

    def remove_node(self, node: Any) -> str | None:
        """xdist would hand the row that a worker died in to another worker, where it might write again, or pass."""
        for unit in self.assigned_work[node].values():
            if crashed := next((name for name, done in unit.items() if not done), None):
                unit[crashed] = True
                break
        else:
            crashed = None
        super().remove_node(node)
        return crashed
