"""`denied`: a step's very request, sent first as each one who must be refused."""

from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import Any, Final

from msgspec.structs import replace

from matrix.engine import forgery, requests
from matrix.engine.outcome import Outcome
from matrix.engine.step import Setting, StepRun
from matrix.expect import checks
from matrix.expect.captures import find_capture
from matrix.expect.observation import Finding, Observation, broken, held, unobserved
from matrix.kinds.context import Context, until
from matrix.kinds.drivers import http
from matrix.kinds.drivers.credentials import CSRF
from matrix.language.errors import Inconclusive
from matrix.language.reader import Map
from matrix.language.templates import Scope, Template, Undefined
from matrix.language.types import ANONYMOUS, BUILT_IN_USERS, CROSS_SITE, FORGED, Step
from matrix.wire.cookies import Jar

_SAFE: Final = ("GET", "HEAD", "OPTIONS")
_POSITIVE: Final = ("is", "equals", "equals_file", "in", "contains", "matches")
_TELLING_FROM: Final = 20
"""A shorter body, such as `{"ok": true}`, may be what everyone gets."""


def _without_lacking(value: Any, scope: Scope) -> Any:
    """A value with its templates filled in, and without the fields that hold a `user.…` which this user lacks."""
    if not isinstance(value, dict | list):
        return scope.render(value)
    kept = []
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        try:
            kept.append((scope.render(key), _without_lacking(item, scope)))
        except Undefined as lack:
            if lack.ref.root != "user":
                raise
    return dict(kept) if isinstance(value, dict) else [item for _, item in kept]


def _csrf_fields(request: Mapping[str, Any]) -> dict[str, Any]:
    parts = (request.get(key) for key in ("headers", "query", "form", "json"))
    return {
        name: value
        for part in parts
        if isinstance(part, dict)
        for name, value in part.items()
        if value and CSRF.search(name)
    }


def _telling(expect: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """One expectation for each thing that a step looks for in its own body, with a name for it."""

    def apart(matcher: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        folding = {"ignore_case": matcher["ignore_case"]} if "ignore_case" in matcher else {}
        for name in _POSITIVE:
            operands = (
                matcher.get(name) if name == "contains" and isinstance(matcher.get(name), list) else [matcher.get(name)]
            )
            yield from ({name: operand, **folding} for operand in operands or () if name in matcher)
        if "each" in matcher:
            yield from ({"each": inner, **folding} for inner in apart(matcher["each"]))

    for matcher in apart(expect.get("body", {})):
        yield "the body", {"body": matcher}
    for path, whole in expect.get("json", ()):
        for matcher in apart(whole):
            yield path, {"json": [(path, matcher)]}


class Trial(StepRun):
    """The request of a step, as one who must be refused."""

    def __init__(self, own: StepRun, name: str, way: forgery.Way | None = None) -> None:
        self._own, self.name, self.who = own, name, f"{name} ({way})" if way else name
        written = own.outcome.step.spec
        spec = Map(written.places["denied"], written.places)  # its findings point at that line
        spec.update({key: value for key, value in written.items() if key != "name"})
        super().__init__(
            replace(own.outcome.step, spec=spec), f"{own.outcome.label}, as {self.who}", own.context, own.setting
        )
        self.watcher, self.forgery = own.context, forgery.Forgery(own.context, way) if way else None

    async def prepare(self) -> None:
        own, step, context = self._own, self.outcome.step, replace(self.context, captures={})
        if self.name == FORGED:
            context = replace(context, jar=Jar(), tamper=self.forgery)
        elif self.name == CROSS_SITE:
            tamper = forgery.CrossSite(own.context, writes="changed" in own.spec.get("expect", {}))
            context = replace(context, jar=Jar(), tamper=tamper, scope=context.scope.extended(user={}))
        else:
            context = replace(context, seats={})  # so that `anonymous` has no cookie from an earlier step
            context = await until(context.deadline, context.late, context.resources.users.acting(self.name, context))
            assert context.actor
            context.actor = replace(context.actor, sole=True)
        written, request = step.spec[step.action], own.spec[step.action]
        theirs = _without_lacking(written, context.scope)
        theirs |= {key: request[key] for key in ("path", "url") if key in request and key not in theirs}
        theirs.setdefault("method", "POST" if request.keys() & {"json", "form", "body", "files"} else "GET")
        self.context, self.address, self.outcome.user = context, own.address, self.name
        if isinstance(address := written.get("path", written.get("url")), Template) and own.address:
            self.address = theirs.get("path", theirs.get("url")), address.outline(own.context.scope)
        expect = own.spec.get("expect", {})
        self.spec = {
            step.action: theirs,
            "expect": {"unchanged": [*expect.get("changed", ()), *expect.get("unchanged", ())]},
            **{key: own.spec[key] for key in ("refused", "capture") if key in own.spec},
        }

    def capture(self, sound: bool) -> list[Finding]:
        super().capture(sound=False)  # only so that a secret which got out is redacted
        self.outcome.withheld &= bool(self.outcome.request and self.outcome.request["access"] != "refused")
        return []

    async def judge(self) -> list[Finding]:
        seen, request = self.outcome.seen, self.outcome.request
        if request is None:
            return [unobserved(seen.error or "there was no answer")]
        status, who, refused = request["status"], self.who, request["access"] == "refused"
        request["user"], request["denied"], request["access"] = self.name, True, "unclear"
        described = requests.own_refusals(self.spec, self.outcome.step.action, self.context)
        if refused and (told := self._told()):
            return [broken(f"{who} was answered {status}, but with what the step expects of its own in {told}")]
        if not refused and status < 300 and not (described and seen.error):
            return [broken(f"{who} got through: it answered {status}")]
        if seen.error:
            return [unobserved(seen.error)]
        if not refused:
            return [
                unobserved(
                    f"{who} was answered {status}, which is no known refusal; if it is one, describe it in `refused:`"
                )
            ]
        doubt = self._unanswered_write(described)
        if not doubt and self.name not in BUILT_IN_USERS:
            doubt = await self._doubt(status, described)
        return [unobserved(f"{who} was answered {status}, but {doubt}, so nothing was shown") if doubt else held()]

    def _replies(self) -> list[Observation]:
        """All that may hold what was refused. A sign-in page that a refusal led to may have any title or word."""
        seen = self.outcome.seen
        replies = [*(redirect.seen for redirect in http.redirects_of(seen)), seen]
        last = requests.refusing_redirect(
            seen, requests.own_refusals(self.spec, self.outcome.step.action, self.context)
        )
        return list(takewhile(lambda reply: reply is not last, replies)) + ([last] if last else [])

    def _told(self) -> str | None:
        for where, expect in _telling(self._own.spec.get("expect", {})):
            judged = (checks.judge(self.action.checks, expect, reply) for reply in self._replies())
            if any(all(finding.state == "held" for finding in findings) for findings in judged):
                return where
        return None

    def _shared_with(self, own: Observation) -> str | None:
        reads = self.context.prepared[0].method in _SAFE
        for reply in self._replies():
            body = reply.value("body") if reads else None
            if isinstance(body, str) and len(body.strip()) >= _TELLING_FROM and body == own.value("body"):
                return "the very body of the step's own answer"
            for name, how in self.spec.get("capture", {}).items():
                found = find_capture(how, reply, self.action.text)[0] if how.get("secret") else []
                if found and found == find_capture(how, own, self.action.text)[0]:
                    return f"the secret that the step captures as `{name}`"
        return None

    def compare(self, own: Observation) -> None:
        """Once the control has answered, a refusal may turn out to have held the same."""
        request = self.outcome.request
        if request and self.outcome.verdict == "pass" and (shared := self._shared_with(own)):
            self.outcome.findings.append(broken(f"{self.who} was answered {request['status']}, but with {shared}"))

    def _unanswered_write(self, described: list[Mapping[str, Any]]) -> str | None:
        """A write that worked often redirects to its result, and that page may be all that was refused."""
        seen, redirects = self.outcome.seen, http.redirects_of(self.outcome.seen)
        if not any(one.changes_method for one in redirects) or requests.refusing_redirect(seen, described):
            return None
        if "changed" in self._own.spec.get("expect", {}) or (
            redirects[-1].changes_method and seen.value("status") < 300
        ):
            return None
        return "by the page that the write led to (describe its redirect in `refused`, or expect a witness `changed`)"

    async def _doubt(self, status: int, described: list[Mapping[str, Any]]) -> str | None:
        """Why a user may have been refused for something other than who they are."""
        context, action = self.context, self.outcome.step.action
        by_status = [refusal for refusal in described if "status" in refusal]
        if status == 401 and not (by_status and requests.is_refusal(self.outcome.seen, by_status)):
            return "that says that their sign-in is broken"
        assert context.actor
        actor, call = context.actor, context.prepared[0]
        if not (actor.headers or actor.basic or actor.values or call.jar_cookies or context.jar.cookies_for(call)):
            return "they had no credential to send (for a visitor, write `anonymous`)"
        own, replaced = _csrf_fields(self._own.spec[action]), {name.lower() for name in context.actor.headers}
        for name, value in _csrf_fields(self.spec[action]).items():
            if context.jar.all() and value == own.get(name) and name.lower() not in replaced:
                return f"`{name}` was not their own; capture it in their `sign_in`, and send `user.…`"
        if not (check := context.definition("users", self.name).get("check")):
            return None
        context, checked = replace(context, prepared=[]), Observation()
        try:
            call = http.prepare(context.scope.render(check), context)
            reply = await until(context.deadline, context.late, http.fetch(call, context, checked, context.jar))
        except Inconclusive as problem:
            return f"their `check` got no answer ({problem})"
        finally:
            self.outcome.seen.absorb(checked, f"the `check` of {self.name}")
        return None if reply.ok else f"their `check` then answered {reply.status}"


class DeniedRun(StepRun):
    """A step with `denied`. Its own request comes last, as the control of those before it."""

    def __init__(self, step: Step, label: str, context: Context, setting: Setting) -> None:
        super().__init__(step, label, context, setting)
        self._trials: list[Trial] = []
        self._own_turn = True

    @property
    def outcomes(self) -> list[Outcome]:
        outcomes = [trial.outcome for trial in self._trials]
        controlled = self._own_turn and self.outcome.verdict == "pass"
        for outcome in outcomes:
            if outcome.request and outcome.verdict == "fail":
                outcome.request["access"] = "through"
            elif outcome.request and outcome.verdict == "pass" and controlled:
                outcome.request["access"] = "refused"
        return [*outcomes, self.outcome] if self._own_turn else outcomes

    def _names(self) -> list[str]:
        denied, actor = self.spec["denied"], self.outcome.user
        if not isinstance(denied, dict):
            return list(denied)
        spared = {*denied["except"], actor, FORGED if actor == ANONYMOUS else None}
        return [name for name in denied["of"] if name not in spared]

    async def _try(self, trial: Trial) -> bool:
        """Whether to go on. After a write that may have happened, later answers would show nothing."""
        self._trials.append(trial)
        outcome = await trial.run()
        return (
            outcome.verdict == "pass"
            or not outcome.request
            or (outcome.request["method"] in _SAFE and not outcome.changed)
        )

    async def perform(self, within: float | None) -> None:
        if not (pending := [Trial(self, name, "a wrong value" if name == FORGED else None) for name in self._names()]):
            raise Inconclusive("`denied` leaves nobody to try")
        self._own_turn = False
        while pending:
            if not await self._try(trial := pending.pop(0)):
                return
            if trial.forgery and trial.forgery.met_a_jwt and trial.forgery.way not in forgery.FOR_A_JWT:
                pending[:0] = [Trial(self, FORGED, way) for way in forgery.FOR_A_JWT]
        self._own_turn = True
        await super().perform(within)
        if self.outcome.verdict == "pass":
            for trial in self._trials:
                trial.compare(self.outcome.seen)

    async def judge(self) -> list[Finding]:
        findings, request = await super().judge(), self.outcome.request
        if request and request["access"] == "refused" and all(finding.state == "held" for finding in findings):
            findings.append(unobserved("its own answer counts as a refusal, so the refusals of `denied` show nothing"))
        return findings
