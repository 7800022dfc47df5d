"""The catalog of entities, risk policies and actions. An action that is not here cannot be run."""

import json
from pathlib import Path
from typing import Any

from workspace import faults


def load() -> dict[str, Any]:
    catalog: dict[str, Any] = json.loads(Path(__file__).with_name("catalog.json").read_text("utf-8"))
    if faults.on("unknown_risk_policy"):
        catalog["actions"]["hub.access_request.approve"]["risk"] = "moderate"
    if faults.on("assistant_degraded"):
        catalog["actions"] = {}
    return catalog


def assistant_ready(catalog: dict[str, Any]) -> dict[str, Any]:
    """The actions that a planner is offered."""
    policies = catalog["policies"]
    return {
        name: action
        for name, action in catalog["actions"].items()
        if policies.get(action["risk"], {}).get("assistant_ready")
    }
