"""The operation of an HTTP request: where it went, what it may do there, and whether the sender was let in."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Final
from urllib.parse import unquote

from matrix.expect import checks, graphql
from matrix.expect.observation import Observation, Sent
from matrix.kinds.context import Context
from matrix.kinds.drivers import replies
from matrix.kinds.drivers.http import redirects_of
from matrix.language.graphql import Asked
from matrix.language.templates import Scope, Template
from matrix.language.types import Step
from matrix.results.access import REFUSALS, origin_key
from matrix.results.format import RequestResult
from matrix.secrets.names import SIGN_IN

_SIGN_IN: Final = rf"{SIGN_IN.pattern}|\b(?:o?auth2?|authorize|sso|sessions?)\b"


def own_refusals(step: Step, context: Context) -> Sequence[Mapping[str, Any]]:
    """The `refused` of a step or of its target."""
    target = context.definition("targets", step.value["target"]) if "target" in step.value else {}
    return step.refused or context.scope.render(target.get("refused", ()))


def is_described(seen: Observation, refusals: Sequence[Mapping[str, Any]]) -> bool:
    return any(all(found.state == "held" for found in checks.judge(replies.CHECKS, one, seen)) for one in refusals)


def is_refusal(seen: Observation, refusals: Sequence[Mapping[str, Any]]) -> bool:
    """For GraphQL, `refusals` add to the usual ones. For any other request they replace them."""
    if seen.value("status") in REFUSALS and (not refusals or (seen.sent and seen.sent.graphql)):
        return True
    return is_described(seen, refusals)


def refusing_redirect(seen: Observation, refusals: Sequence[Mapping[str, Any]]) -> Observation | None:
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


def outline(request: Mapping[str, Any], scope: Scope) -> str | None:
    """A request's address, with `{NAME}` for what was captured."""
    address = request.get("path", request.get("url"))
    return address.outline(scope) if isinstance(address, Template) else None


def _route(path: str, step: Step) -> str:
    if step.outline is None:
        return path
    parts, address = path.split("/"), step.value.get("path", step.value.get("url", ""))
    sent, outlined = (text.partition("?")[0].split("/") for text in (address, step.outline))
    if len(sent) == len(outlined):  # else a capture holds several parts, and any route would fit
        for back in range(1, min(len(parts), len(sent) + 1)):
            if sent[-back] != outlined[-back]:
                parts[-back] = outlined[-back]
    return "/".join(parts)


def origin_of(sent: Sent, context: Context) -> str:
    return origin_key(sent.scheme, sent.host, sent.port, context.scope.roots["ports"])


def _add_graphql(request: RequestResult, asked: Asked, seen: Observation) -> None:
    if operations := str(asked):
        request["operations"] = operations
    if request["access"] == "refused" or request["status"] >= 500 or "json" not in seen.named:
        return
    answer = graphql.answer_to(asked, seen.value("json"))
    if answer.refusal:
        request["access"], request["amounts_to"] = "refused", answer.refusal
    elif answer.failed:
        request["access"] = "unclear"
    if 0 < len(withheld := dict.fromkeys(map(str, answer.withheld))) < len(operations.split(", ")):
        request["withheld"] = ", ".join(withheld)


def describe(step: Step, context: Context, seen: Observation) -> RequestResult | None:
    statuses = [one.value("status") for one in (seen, *seen.copies) if "status" in one.named]
    if not statuses or not (sent := seen.sent):
        return None
    status, refused, identity = min(statuses), own_refusals(step, context), context.identity
    path = sent.target.partition("?")[0]
    request: RequestResult = {
        "origin": origin_of(sent, context),
        "method": sent.method,
        "path": path,
        "status": status,
        "access": "allowed" if status < 400 and not _sent_to_sign_in(seen, path) else "unclear",
    }
    if redirect := refusing_redirect(seen, refused):
        request["status"], request["access"] = redirect.value("status"), "refused"
    elif "status" in seen.named and is_refusal(seen, refused):
        request["access"] = "refused"
    if sent.graphql:
        _add_graphql(request, sent.graphql, seen)
    if (route := _route(path, step)) != path:
        request["route"] = route
    if "target" in step.value:
        request["target"] = step.value["target"]
    if identity.name and not (identity.signing_in and sent.effect == "write"):  # anyone may post a password
        request["user"] = identity.name
    return request
