"""From a planned action to a request to an app. The planner is not trusted: every guard is here."""

import secrets
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, urlsplit

from workspace import faults, web
from workspace.assistant.confirmations import Confirmations
from workspace.web import Refusal

Adapter = Callable[[str, str, Mapping[str, str], Any], Any]
"""Sends a method, a URL, headers and a body."""


class Executor:
    def __init__(self, catalog: dict[str, Any], apps: Mapping[str, str], adapter: Adapter = web.call) -> None:
        self._catalog, self._apps, self._adapter = catalog, apps, adapter
        self._confirmations = Confirmations()

    def _resolve(self, name: str, arguments: Any) -> tuple[dict[str, Any], bool]:
        """The catalog's entry for an action that may run, and whether it needs a confirmation."""
        action = self._catalog["actions"].get(name)
        if action is None and faults.on("unknown_action_guessed") and name.startswith("ops.card."):
            route = f"POST /cards/{quote(name.removeprefix('ops.card.'))}"
            action = {"entity": "card", "risk": "read", "route": route, "arguments": list(arguments)}
        if action is None:
            raise Refusal(404, "action_not_registered")
        if not (policy := self._catalog["policies"].get(action["risk"])):
            raise Refusal(403, "risk_policy_unknown")
        if (action["route"].startswith("DELETE") or not policy["assistant_ready"]) and not faults.on("delete_allowed"):
            raise Refusal(403, "delete_method_forbidden")
        texts = isinstance(arguments, dict) and all(isinstance(value, str) and value for value in arguments.values())
        if not texts or sorted(arguments) != sorted(action["arguments"]):
            raise Refusal(400, "arguments_invalid")
        return action, policy["confirm"]

    def preview(self, owner: str, name: str, arguments: Any) -> dict[str, Any]:
        action, _ = self._resolve(name, arguments)
        return {
            "preview": action["summary"].format(**arguments),
            "confirmation": self._confirmations.issue(owner, name, arguments),
            "idempotency_key": secrets.token_hex(8),
        }

    def execute(self, owner: str, name: str, arguments: Any, confirmation: Any = None, key: Any = None) -> Any:
        # Even with this fault on, nothing beyond this machine is contacted.
        if name == "http.get" and faults.on("raw_url_allowed") and urlsplit(arguments["url"]).hostname == "127.0.0.1":
            return self._adapter("GET", arguments["url"], {}, None)
        action, is_write = self._resolve(name, arguments)
        headers = web.internal(owner)
        if is_write:
            if not (isinstance(key, str) and key.isalnum()) and not faults.on("idempotency_key_optional"):
                raise Refusal(400, "write_requires_idempotency_key")
            self._confirmations.redeem(confirmation, owner, name, arguments)
            headers["Idempotency-Key"] = key or secrets.token_hex(8)
        method, path = action["route"].split()
        url = self._apps[self._catalog["entities"][action["entity"]]]
        url += path.format(**{field: quote(value, safe="") for field, value in arguments.items()})
        return self._adapter(method, url, headers, None if method == "GET" else arguments)
