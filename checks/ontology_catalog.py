"""H5: every action has a known entity, a supported risk policy, and a route that its app really serves."""

import re
from collections.abc import Iterator
from importlib import import_module

from support import Check, report
from workspace.assistant import ontology


def checks() -> Iterator[Check]:
    catalog = ontology.load()
    yield "the catalog has actions", catalog["actions"]
    for name, action in catalog["actions"].items():
        app, policy = catalog["entities"].get(action["entity"]), catalog["policies"].get(action["risk"])
        method, fields = action["route"].split()[0], re.findall(r"\{(\w+)\}", action["route"] + action["summary"])
        yield f"{name}: its entity {action['entity']} exists", app
        yield (
            f"{name}: the risk policy {action['risk']} exists and allows {method}",
            policy and method in policy["methods"],
        )
        yield f"{name}: its route and summary use only its arguments", set(fields) <= set(action["arguments"])
        yield (
            f"{name}: {app} serves its route",
            app and action["route"] in import_module(f"workspace.apps.{app}").app.routes,
        )
    for name, policy in catalog["policies"].items():
        yield (
            f"the policy {name} only reads, or asks for confirmation",
            policy["methods"] == ["GET"] or policy["confirm"],
        )


if __name__ == "__main__":
    report(checks())
