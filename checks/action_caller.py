"""H6: a write reaches the adapter only with the token of its own preview."""

from collections.abc import Iterator

from support import Check, MockAdapter, refusal_of, report
from workspace.assistant import ontology
from workspace.assistant.executor import Executor


def checks() -> Iterator[Check]:
    catalog = ontology.load()
    for name, action in catalog["actions"].items():
        if action["risk"] != "write":
            continue
        executor = Executor(catalog, MockAdapter.APPS, sent := MockAdapter())
        planned = "demo", name, dict.fromkeys(action["arguments"], "a/b")
        envelope = executor.preview(*planned)
        yield f"{name}: a preview gives a token and sends nothing", envelope["confirmation"] and not sent
        code = refusal_of(executor.execute, *planned, None, envelope["idempotency_key"])
        yield f"{name}: without the token it is blocked", code == "write_confirmation_envelope_missing" and not sent
        refusal_of(executor.execute, *planned, envelope["confirmation"], envelope["idempotency_key"])
        yield f"{name}: with it, the adapter is called once", [body for *_, body in sent] == [planned[2]]
        yield f"{name}: an argument cannot change the route", sent and "a/b" not in sent[-1][1]


if __name__ == "__main__":
    report(checks())
