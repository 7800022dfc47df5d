"""Reading the answer to one who must be refused."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, Final

from matrix.engine.outcome import Outcome
from matrix.engine.variants import Control
from matrix.expect import graphql, telling
from matrix.expect.captures import find_capture, texts_of
from matrix.expect.observation import Finding, Observation, broken, held, unobserved
from matrix.kinds.context import Context, until
from matrix.kinds.drivers import http, operations
from matrix.language.errors import Inconclusive
from matrix.language.types import ANONYMOUS, BUILT_IN_USERS, FORGED
from matrix.probes import forgery
from matrix.results.access import name_of, status_of
from matrix.secrets.names import CSRF
from matrix.wire.calls import Call

_UNREADABLE: Final = (400, 415, 422)
"""How an API that takes only JSON answers to plain text."""


def _csrf_fields(request: Mapping[str, Any]) -> dict[str, Any]:
    parts = [part for key in ("headers", "query", "form", "json") if isinstance(part := request.get(key), dict)]
    return {name: value for part in parts for name, value in part.items() if value and CSRF.search(name)}


async def failed_check(name: str, context: Context, seen: Observation) -> str | None:
    """Send a user's `check`, if they have one, and say what was wrong with its answer."""
    if not (check := context.definition("users", name).get("check")):
        return None
    checked = Observation()
    try:
        call = http.prepare(context.scope.render(check), context)
        reply = await until(context.deadline, context.late, http.fetch(call, context, checked))
    except Inconclusive as problem:
        return f"their `check` got no answer ({problem})"
    finally:
        seen.absorb(checked, f"the `check` of {name}")
    if not reply.ok:
        return f"their `check` then answered {reply.status}"
    if error := graphql.first_error(checked):
        return f"their `check` then answered with the error: {error}"
    if call.asked and graphql.answer_to(call.asked, checked.value("json")).refusal:
        return "their `check` then answered null"
    seen.registered.append({"kind": "user", "name": name})
    return None


async def _lets_json_in(preflight: Call, context: Context, seen: Observation) -> bool:
    asked = Observation()
    try:
        return forgery.lets_json_in(await until(context.deadline, context.late, http.fetch(preflight, context, asked)))
    finally:
        seen.absorb(asked, "the preflight")


class Refusal:
    def __init__(self, control: Control, name: str, who: str) -> None:
        """`who` is the name, with the way of a forgery."""
        self._control, self.name, self._who = control, name, who
        self._action = control.setting.kinds.actions[control.step.action]
        self._described: Sequence[Mapping[str, Any]] = operations.own_refusals(control.step, control.context)
        self.json_is_let_in = False
        """The request of `cross_site` went as plain text, and CORS would allow it as JSON too."""

    async def read(self, outcome: Outcome, context: Context) -> list[Finding]:
        seen, request, who = outcome.seen, outcome.request, self._who
        if request is None:
            return [unobserved(seen.error or "there was no answer")]
        status, refused = request["status"], request["access"] == "refused"
        if isinstance(tamper := context.identity.tamper, forgery.CrossSite) and tamper.preflight and not seen.error:
            refused |= status in _UNREADABLE
            try:
                self.json_is_let_in = refused and await _lets_json_in(tamper.preflight, context, seen)
            except Inconclusive as problem:
                return [unobserved(f"the preflight of {who} got no answer ({problem})")]
        if refused and (told := self.told(seen)):
            return [broken(f"{who} was answered {status}, but with what the step expects of its own in {told}")]
        if refused and (answer := graphql.answer_in(seen)) and answer.served:
            return [broken(f"{who} got through to {answer.served[0]}: only another field was refused")]
        error = graphql.first_error(seen)
        failed = request["access"] == "unclear" or bool(seen.error and seen.sent and seen.sent.graphql)
        if not refused and status < 300 and not failed and not (self._described and seen.error):
            return [broken(f"{who} got through: it answered {status}")]
        if seen.error:
            return [unobserved(seen.error)]
        if not refused:
            why = "which is no known refusal; if it is one, describe it in `refused:`"
            given = f'{status} with the error "{error}"' if error else status
            return [unobserved(f"{who} was answered {given}, {why}")]
        step = self._control.step
        if self.name == ANONYMOUS and status == 403 and _csrf_fields(step.value) and FORGED not in (step.denied or ()):
            why = f"anonymous may have been refused {name_of(request)} only for the lack of a CSRF token"
            seen.doubt(f"{why}; add `forged` to `denied`, which keeps it", f"{name_of(request)} as anonymous")
        doubt = self._unanswered_write(seen)
        if not doubt and self.name not in BUILT_IN_USERS:
            doubt = self._broken_sign_in(outcome, context) or await failed_check(self.name, context, seen)
        return [unobserved(f"{who} was answered {status}, but {doubt}, so nothing was shown") if doubt else held()]

    def _replies(self, seen: Observation) -> list[Observation]:
        """All that may hold what was refused. A sign-in page that a refusal led to may have any title or word."""
        replies = [*(redirect.seen for redirect in http.redirects_of(seen)), seen]
        last = operations.refusing_redirect(seen, self._described)
        replies = list(takewhile(lambda reply: reply is not last, replies)) + ([last] if last else [])
        return [reply for reply in replies if "headers" in reply.named]

    def told(self, seen: Observation) -> str | None:
        """Where it has what the step expects of its own."""
        expect, known = self._control.step.expect, self._action.checks
        return next(
            filter(None, (telling.expected_in(one, expect, known, seen.sent) for one in self._replies(seen))), None
        )

    def _shared(self, seen: Observation, own: Observation) -> str | None:
        for reply in self._replies(seen):
            if where := graphql.shared_data(reply, own, seen.sent) or telling.same_as(reply, own, seen.sent):
                return where
            for name, how in self._control.step.captures.items():
                secrets = texts_of(find_capture(how, own, self._action.text)[0]) if how.get("secret") else []
                if set(secrets) & set(texts_of(find_capture(how, reply, self._action.text)[0])):
                    return f"the secret that the step captures as `{name}`"
        return None

    def beside(self, outcome: Outcome, own: Outcome) -> list[Finding]:
        """Once the control has answered, a refusal may turn out to have held the same."""
        if outcome.request and (shared := self._shared(outcome.seen, own.seen)):
            return [broken(f"{self._who} was answered {outcome.request['status']}, but with {shared}")]
        if "changed" in self._control.step.expect:
            return []
        theirs, ours = graphql.answer_in(outcome.seen), graphql.answer_in(own.seen)
        if theirs and ours and (alike := [root for root in theirs.silent if root in ours.silent]):
            return [unobserved(f"{alike[0]} gave null to {self._who} and to the step itself, so it may have run")]
        advice = "expect a witness `changed`, to show that it did not"
        for root in theirs.silent if theirs else ():
            why = f"{root} gave {self.name} null and no error, so it may have run; {advice}"
            outcome.seen.doubt(why, f"{root} as {self.name}")
        for root in theirs.deeper if theirs else ():
            why = f"{self.name} was refused only a field inside {root}, so it may have run; {advice}"
            outcome.seen.doubt(why, f"{root} as {self.name}")
        return []

    def _unanswered_write(self, seen: Observation) -> str | None:
        """A write that worked often redirects to its result, and that page may be all that was refused."""
        redirects = http.redirects_of(seen)
        if not any(one.changes_method for one in redirects) or operations.refusing_redirect(seen, self._described):
            return None
        if "changed" in self._control.step.expect or (redirects[-1].changes_method and seen.value("status") < 300):
            return None
        return "by the page that the write led to (describe its redirect in `refused`, or expect a witness `changed`)"

    def _broken_sign_in(self, outcome: Outcome, context: Context) -> str | None:
        """Why a user may have been refused for something other than who they are."""
        seen, user = outcome.seen, context.identity
        by_status = [refusal for refusal in self._described if "status" in refusal]
        unauthorized = outcome.request and status_of(outcome.request) == 401
        if unauthorized and not operations.is_described(seen, by_status):
            return "that says that their sign-in is broken"
        if not (user.headers or user.basic or user.values or (seen.sent and "cookie" in seen.sent.headers)):
            return "they had no credential to send (for a visitor, write `anonymous`)"
        own, replaced = _csrf_fields(self._control.step.value), {name.lower() for name in user.headers}
        for name, value in _csrf_fields(outcome.step.value).items():
            if user.cookies and value == own.get(name) and name.lower() not in replaced:
                return f"`{name}` was not their own; capture it in their `sign_in`, and send `user.…`"
        return None
