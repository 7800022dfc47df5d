"""H8: the run profile has the grants and the actions, and no token."""

import json
import os
from collections.abc import Iterator

from support import Check, report
from workspace.assistant import ontology
from workspace.assistant.profile import run_profile


def checks() -> Iterator[Check]:
    profile = run_profile("demo", ontology.load())
    grants = [f"{app}:{risk}" for app in ("engine", "launcher", "ops") for risk in ("read", "write")]
    yield "it grants reading and writing in each app, and no more", profile["grants"] == grants
    yield "it has the action profile", profile["actions"].get("ops.card.create", {}).get("risk") == "write"
    yield "its diagnostics are all redacted", set(profile["diagnostics"].values()) == {"[redacted]"}
    for name in ("INTERNAL_TOKEN", "USER_TOKEN"):
        yield f"it does not hold {name}", os.environ[name] not in json.dumps(profile)


if __name__ == "__main__":
    report(checks())
