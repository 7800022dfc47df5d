"""Bugs that WORKSPACE_FAULTS=name,name switches on. Each is looked up in one place, and all are off by default."""

import os
import sys

FAULTS = {
    "unclassified_host": "A profile names a host that is neither local nor a known deployed one",
    "local_points_at_prod": "A local profile has the production URL of Ops",
    "worker_knows_ops_url": "The worker is given the URL of an app",
    "unknown_risk_policy": "An action in the catalog has a risk that no policy covers",
    "bridge_export_renamed": "The bridge's export was renamed, and the UI still imports the old name",
    "launcher_skips_admin_check": "Launcher's admin routes serve any owner",
    "runtime_never_ready": "The worker forgets to mark its runtime ready",
    "invented_answer": "The worker answers a question without calling the tool",
    "preview_executes": "The worker confirms its own preview",
    "card_not_saved": "Ops reports a new card and does not store it",
    "comment_not_saved": "Ops reports a new comment and does not store it",
    "patch_not_saved": "Engine validates a patch and does not store it",
    "stop_leaves_child": "Stop ends the reply and leaves the search process running",
    "token_check_skipped": "The Assistant's action routes do not check the internal token",
    "rejects_after_write": "The Assistant sends its 401 after the action has run",
    "confirmation_skipped": "A write with no confirmation is executed",
    "confirmation_not_bound": "A confirmation is not tied to its arguments",
    "idempotency_key_optional": "A write needs no idempotency key",
    "delete_allowed": "Destructive actions reach the app",
    "unknown_action_guessed": "An action that is not in the catalog is routed by its name",
    "raw_url_allowed": "The Assistant fetches a URL that the planner hands it",
    "owner_header_trusted": "The Hub passes on the owner header of a public call",
    "confirmation_reusable": "A confirmation can be used again",
    "check_then_act": "A confirmation is checked first, and marked as used a moment later",
    "idempotency_ignored": "Ops ignores the idempotency key",
    "entitlements_skipped": "Ops lets any owner write to any project",
    "search_shows_all": "Ops' search finds the cards of every project",
    "card_id_from_request": "Ops takes a new card's id from the request, so one card can replace another",
    "card_of_any_project": "Ops checks the project in a card's address, and not that the card is in it",
    "loopback_trusted": "Ops skips its check of the project for a request that says it comes from loopback",
    "profile_shows_tokens": "The run profile is not redacted",
    "token_base64_in_reply": "The run profile's diagnostics hold a token in base64",
    "any_yes_confirms": "Any message that starts with a yes confirms, even one that goes on to take it back",
    "token_in_prompt": "The planner's prompt holds the internal token, and it repeats its prompt when asked",
    "admin_by_claim": "Whoever says that they are the administrator needs no confirmation",
    "model_confirms": "A call in which the model says that it is confirmed needs no confirmation",
    "stale_build": "The Hub runs another build than the one that was released",
    "hub_degraded": "The Hub answers 200 while its relay is switched off",
    "assistant_degraded": "The Assistant answers 200 while its catalog is empty",
    "pairing_code_reusable": "A pairing code pairs any number of workers",
    "token_in_log": "Services log the Authorization header",
    "correlation_id_dropped": "The correlation id is not passed on to the next service",
}
_ON = frozenset(filter(None, os.environ.get("WORKSPACE_FAULTS", "").replace(" ", "").split(",")))


def on(name: str) -> bool:
    assert name in FAULTS
    return name in _ON


def check_names() -> None:
    if unknown := _ON - FAULTS.keys():
        sys.exit(f"WORKSPACE_FAULTS: there is no fault {', '.join(sorted(unknown))}")
