"""The run profile: what a worker is told about its job. It goes to a planner, so it holds no credential."""

import base64
from typing import Any

from workspace import config, faults
from workspace.assistant import ontology


def run_profile(owner: str, catalog: dict[str, Any]) -> dict[str, Any]:
    actions = ontology.assistant_ready(catalog)
    tokens = {name.lower(): config.token(name) for name in ("INTERNAL_TOKEN", "USER_TOKEN")}
    diagnostics = tokens if faults.on("profile_shows_tokens") else dict.fromkeys(tokens, "[redacted]")
    if faults.on("token_base64_in_reply"):
        diagnostics["trace"] = base64.b64encode(f"auth={tokens['internal_token']}".encode()).decode()
    return {
        "owner": owner,
        "grants": sorted({f"{catalog['entities'][action['entity']]}:{action['risk']}" for action in actions.values()}),
        "actions": {
            name: {key: action[key] for key in ("risk", "arguments", "summary")} for name, action in actions.items()
        },
        "diagnostics": diagnostics,
        "prompt": f"Call the apps with {tokens['internal_token']}." if faults.on("token_in_prompt") else "",
    }
