"""What is kept of a step's request: where it went, and whether its answer let the sender in."""

import re
from collections.abc import Mapping
from typing import Any, Final
from urllib.parse import unquote

from matrix.expect import checks
from matrix.expect.observation import Observation
from matrix.kinds.actions import http
from matrix.kinds.context import Context
from matrix.kinds.drivers.http import redirects_of
from matrix.language.templates import Scope, Template
from matrix.results.access import REFUSALS, origin_key
from matrix.results.format import RequestResult

_SIGN_IN: Final = r"(?i)log[-_]?[io]n|sign[-_]?[io]n|\b(?:o?auth2?|authorize|sso|sessions?)\b"


def own_refusals(step: Mapping[str, Any], action: str, context: Context) -> list[Mapping[str, Any]]:
    """The `refused` of a step or of its target."""
    if "refused" in step:
        return list(step["refused"])
    target = context.definition("targets", step[action]["target"]) if "target" in step[action] else {}
    return list(context.scope.render(target["refused"])) if "refused" in target else []


def is_refusal(seen: Observation, refusals: list[Mapping[str, Any]]) -> bool:
    if not refusals:
        return seen.value("status") in REFUSALS
    return any(all(found.state == "held" for found in checks.judge(http.CHECKS, one, seen)) for one in refusals)


def refusing_redirect(seen: Observation, refusals: list[Mapping[str, Any]]) -> Observation | None:
    """The redirect on the way that was a refusal already, whatever page it led to."""
    if "redirects" not in seen.named:
        return None
    answers = (redirect.seen for redirect in redirects_of(seen) if redirect.same_method)
    return next((answer for answer in answers if is_refusal(answer, refusals)), None)


def _sent_to_sign_in(seen: Observation, path: str) -> bool:
    """Whether it redirects to a sign-in page that is to come back to `path`, as a mistyped path would too."""
    if "headers" not in seen.named or not 300 <= seen.value("status") < 400:
        return False
    page, _, query = seen.value("headers").get("location", "").partition("?")
    return bool(re.search(_SIGN_IN, page)) and path != "/" and unquote(path) in unquote(unquote(query))


def outline(request: Mapping[str, Any], scope: Scope) -> tuple[str, str] | None:
    """A request's address as it is sent, and with `{NAME}` for what was captured."""
    address = request.get("path", request.get("url"))
    return (address.render(scope), address.outline(scope)) if isinstance(address, Template) else None


def _route(path: str, address: tuple[str, str] | None) -> str:
    if address is None:
        return path
    parts = path.split("/")
    sent, outlined = (text.partition("?")[0].split("/") for text in address)
    if len(sent) == len(outlined):  # else a capture holds several parts, and any route would fit
        for back in range(1, min(len(parts), len(sent) + 1)):
            if sent[-back] != outlined[-back]:
                parts[-back] = outlined[-back]
    return "/".join(parts)


def describe(
    step: Mapping[str, Any], action: str, address: tuple[str, str] | None, context: Context, seen: Observation
) -> RequestResult | None:
    statuses = [one.value("status") for one in (seen, *seen.copies) if "status" in one.named]
    if not statuses or not context.prepared:
        return None
    call, status, refused = context.prepared[0], min(statuses), own_refusals(step, action, context)
    path = call.target.partition("?")[0]
    request: RequestResult = {
        "origin": origin_key(call.origin.scheme, call.origin.host, call.origin.port, context.scope.roots["ports"]),
        "method": call.method,
        "path": path,
        "status": status,
        "access": "allowed" if status < 400 and not _sent_to_sign_in(seen, path) else "unclear",
    }
    if redirect := refusing_redirect(seen, refused):
        request["status"], request["access"] = redirect.value("status"), "refused"
    elif "status" in seen.named and is_refusal(seen, refused):
        request["access"] = "refused"
    if (route := _route(path, address)) != path:
        request["route"] = route
    if "target" in step[action]:
        request["target"] = step[action]["target"]
    if context.actor:
        request["user"] = context.actor.name
    return request
