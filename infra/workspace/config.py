"""Where each service is. A URL has a role, and a service is told only the roles that it needs."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from workspace import faults

ROLES = ("worker_facing", "relay", "internal", "browser", "downstream")
_ROLES_OF = {
    "hub": ["internal"],
    "assistant": ["relay", "browser", "downstream"],
    "worker": ["worker_facing"],
    "engine": ["browser"],
}


def load() -> dict[str, Any]:
    config: dict[str, Any] = json.loads(Path(__file__).with_name("profiles.json").read_text())
    mixed = config["profiles"]["local-with-deployed-hub"]
    if faults.on("local_points_at_prod"):
        mixed["downstream"]["ops"] = config["profiles"]["production"]["downstream"]["ops"]
    if faults.on("unclassified_host"):
        mixed["relay"]["hub"] = "https://old-hub.workspace.example"
    return config


def _profile() -> dict[str, dict[str, str]]:
    """The profile named by WORKSPACE_PROFILE. HUB_URL, OPS_URL and their like replace its URLs."""
    profile = load()["profiles"][os.environ.get("WORKSPACE_PROFILE", "local")]
    return {
        role: {name: os.environ.get(f"{name.upper()}_URL", url) for name, url in profile[role].items()}
        for role in ROLES
    }


def urls_for(service: str) -> dict[str, dict[str, str]]:
    roles = _ROLES_OF[service] + (["downstream"] if service == "worker" and faults.on("worker_knows_ops_url") else [])
    return {role: urls for role, urls in _profile().items() if role in roles}


def own_url(service: str) -> str:
    return next(urls[service] for urls in _profile().values() if service in urls)


def token(name: str) -> str:
    return os.environ.get(name) or sys.exit(f"{name} is not set")
