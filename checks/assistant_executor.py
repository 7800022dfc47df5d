"""H7: a destructive action never reaches the adapter, and an allowed one carries the internal headers."""

import os
from collections.abc import Iterator

from support import Check, MockAdapter, refusal_of, report
from workspace.assistant import ontology
from workspace.assistant.executor import Executor


def checks() -> Iterator[Check]:
    catalog = ontology.load()
    catalog["actions"]["mislabelled"] = {"entity": "card", "risk": "read", "route": "DELETE /cards/1", "arguments": []}
    executor = Executor(catalog, MockAdapter.APPS, sent := MockAdapter())
    delete = "demo", "ops.card.delete", {"card": "OPS-1"}
    yield "a delete gets no preview", refusal_of(executor.preview, *delete) == "delete_method_forbidden"
    yield "a delete is not executed", refusal_of(executor.execute, *delete, "token", "key") == "delete_method_forbidden"
    yield "nor is a DELETE route labelled as a read", refusal_of(executor.execute, "demo", "mislabelled", {})
    yield "none of them reached the adapter", not sent
    refusal_of(executor.execute, "demo", "ops.card.list_recent", {"project": "sandbox"})
    headers = {"Authorization": f"Bearer {os.environ['INTERNAL_TOKEN']}", "X-Owner": "demo"}
    yield "a read carries the internal bearer and the owner", sent and sent[-1][2] == headers


if __name__ == "__main__":
    report(checks())
