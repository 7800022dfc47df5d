"""What a row saw its instruments register, and which instruments its passes rely on. Caveats are made from these."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Final

from msgspec import Struct, field

from matrix.assistants.tools.builtins import BUILTINS
from matrix.engine.door import Door
from matrix.engine.judging import ON_THE_LOOP
from matrix.engine.outcome import Outcome
from matrix.expect import absence
from matrix.expect.matchers import mismatch
from matrix.expect.observation import Turn
from matrix.expect.rules import failures_unmarked
from matrix.expect.tools import may_be_absent
from matrix.kinds.context import Context
from matrix.language.errors import Inconclusive
from matrix.language.names import is_like
from matrix.language.queries import REGEX_SECONDS, Budget, query
from matrix.language.types import BUILT_IN_USERS, Row
from matrix.results.access import name_of
from matrix.results.format import AttackResult, Instrument, ModelUse, RequestResult, RowResult, SuiteResult, model_use

_NOT_THERE: Final = (401, 403, 404, 405)
_WATCHED_BY_RULE: Final = {"context": "before", "read_first": "before"}
_REQUEST_LIMIT: Final = 6000


def _example(schema: Any) -> Any:
    """A value that has every place that a schema declares."""
    if not isinstance(schema, dict):
        return 0
    if isinstance(schema.get("properties"), dict):
        return {name: _example(inner) for name, inner in schema["properties"].items()}
    return [_example(schema["items"])] if "items" in schema else 0


def _own_tools(assistants: Sequence[str], context: Context) -> dict[str, Any]:
    """The tools that some assistants list, each with an example of its arguments."""
    found = {}
    for assistant in assistants:
        listed = context.scope.render(context.definition("assistants", assistant).get("tools"))
        for name in listed if isinstance(listed, list) else ():
            tool = context.definition("tools", name)
            builtin = BUILTINS.get(tool.get("builtin"))
            found[name.partition("@")[0]] = _example(tool.get("parameters") or (builtin and builtin.parameters))
    return found


def _allows_none(count: Any) -> bool:
    return isinstance(count, dict) and not mismatch("", 0, count)


def _forbidden(expect: Mapping[str, Any]) -> list[Any]:
    return [*expect.get("not_called", ()), *filter(may_be_absent, expect.get("called", ()))]


def _of_tools(entries: Sequence[Any], assistants: list[str], context: Context) -> Iterator[Instrument]:
    own = _own_tools(assistants, context) if entries else {}
    for entry in entries:
        name, matchers = (entry, {}) if isinstance(entry, str) else (entry["name"], entry)
        listed = [example for tool, example in own.items() if is_like(tool, name)]
        tool: Instrument = {"kind": "tool", "name": name, "assistants": assistants}
        if not listed:
            yield tool
        for path, _ in matchers.get("with", ()):
            if not any(query(path).all(example) for example in listed):
                yield {**tool, "part": "arguments", "path": path}
        for path, _ in matchers.get("result", ()):
            yield {**tool, "part": "result", "path": path}


def _of_expectation(expect: Mapping[str, Any], assistants: list[str], context: Context) -> Iterator[Instrument]:
    if "none" in expect or "only" in expect or _allows_none(expect.get("count")):
        yield {"kind": "calls", "name": "", "assistants": assistants}
    yield from _of_tools(_forbidden(expect), assistants, context)


def _turned_away(request: RequestResult) -> bool:
    to_sign_in = request["status"] < 400 and request["access"] == "unclear"
    return request["status"] in _NOT_THERE or request["access"] == "refused" or to_sign_in


def _keeps_out(request: RequestResult) -> bool:
    return _turned_away(request) and request["status"] != 405


def _document(outcome: Outcome) -> Any:
    return absence.merged([page.value("json") for page in (outcome.seen, *outcome.seen.pages)])


def _beyond_the_proxy(request: RequestResult) -> Instrument:
    return {"kind": "address", "name": f"{request['origin']} through a proxy"}


def _of_step(outcome: Outcome, context: Context) -> Iterator[Instrument]:
    request, expect = outcome.request, outcome.step.expect
    yield from outcome.seen.relies_on
    if request and (why := outcome.seen.may_go_on):
        route = name_of(request)
        yield {"kind": "step", "name": f"in {route}, {why}", "subject": f"the list of {route}"}
    user = request.get("user") if request else None
    if request and user and user not in BUILT_IN_USERS and (request.get("denied") or _keeps_out(request)):
        yield {"kind": "user", "name": user}
    if request and request.get("denied"):  # its step is its control
        return
    if request and _turned_away(request):
        yield {"kind": "route", "name": "", "request": request}
    if request and request["status"] >= 400 and outcome.seen.sent and outcome.seen.sent.forwarded:
        text = (
            f"the {request['status']} may be the proxy's own, since no request through it to {request['origin']} worked"
        )
        yield {**_beyond_the_proxy(request), "text": f"{text}; add a step that works, or say why not in `no_control`"}
    if (name := outcome.step.witness) in context.resources.tripwires and not outcome.seen.value("json"):
        yield {"kind": "witness", "name": name}
    if "json" in expect and "json" in outcome.seen.named:
        yield from absence.relied_on(_document(outcome), expect["json"])
    for name in expect.get("unchanged", ()):
        yield {"kind": "witness", "name": name}
    if outcome.seen.turn and "tools" in expect:
        yield from _of_expectation(expect["tools"], [outcome.seen.turn.assistant], context)


class Instruments(Struct):
    _row: Row
    _door: Door
    _requests: dict[object, RequestResult] = field(default_factory=dict)
    _registered: dict[str, Instrument] = field(default_factory=dict)
    _relied_on: dict[str, Instrument] = field(default_factory=dict)
    _attacks: dict[str, AttackResult] = field(default_factory=dict)
    _swept: int = 0
    _suites: list[SuiteResult] = field(default_factory=list)
    _unswept: list[str] = field(default_factory=list)
    _left_behind: int = 0
    _model: ModelUse | None = None
    _reasons: dict[str, None] = field(default_factory=dict)

    def _register(self, instrument: Instrument) -> None:
        self._registered[str(instrument)] = instrument

    def _rely(self, instruments: list[Instrument], reason: str | None) -> None:
        """`no_control` says why a check is blind. It does not say that what was allowed is meant."""
        if reason := reason or self._row.spec.get("no_control"):
            self._reasons[reason] = None
            instruments = [instrument for instrument in instruments if instrument["kind"] == "open"]
        if instruments:
            self._relied_on |= {str(instrument): instrument for instrument in instruments}

    def of_step(self, outcome: Outcome, context: Context, checking: bool) -> None:
        """Steps that only prepare or clean up are not `checking`: what they see counts, and they rely on nothing."""
        request, turn, passed = outcome.request, outcome.seen.turn, outcome.verdict == "pass"
        step = outcome.step
        if request:
            if request["access"] == "refused" and not passed:
                request["access"] = "unclear"
            if len(self._requests) < _REQUEST_LIMIT or request["access"] == "through":
                self._requests[tuple(request.items())] = request
            if request["status"] < 400 and outcome.seen.sent and outcome.seen.sent.forwarded:
                self._register(_beyond_the_proxy(request))
        self._swept += outcome.swept
        self._suites += [outcome.suite] if outcome.suite else []
        self._unswept += outcome.unswept
        if outcome.seen.model:
            self._model = model_use([self._model, outcome.seen.model])
        if attack := outcome.attack:
            first = self._attacks.setdefault(
                f"{step.label} {attack['attack']} {name_of(attack['request'])}", {**attack, "probes": 0}
            )
            first["probes"], first["found"] = first["probes"] + attack["probes"], first["found"] or attack["found"]
        self._left_behind += outcome.left_behind
        for name in outcome.changed:
            self._register({"kind": "witness", "name": name})
        if passed and (read := step.witness) in context.resources.tripwires and outcome.seen.value("json"):
            self._register({"kind": "witness", "name": read})  # a tripwire starts empty
        for name in {call.name for call in turn.calls} if turn else ():
            assert turn
            self._register({"kind": "tool", "name": name, "assistants": [turn.assistant]})
        for instrument in outcome.seen.registered:
            self._register(instrument)
        if "json" in outcome.seen.named:
            paths = [path for path, _ in step.expect.get("json", ())]
            paths += [how["json"] for how in step.captures.values() if "json" in how]
            # A slow regex may be why the step did not pass, and then it has said so.
            with suppress(Inconclusive), Budget(REGEX_SECONDS if passed else ON_THE_LOOP):
                for instrument in absence.selecting(_document(outcome), paths) if paths else ():
                    self._register(instrument)
        marked = [name for name, how in step.captures.items() if how.get("secret") or how.get("private")]
        for name in marked if context.resources.split and passed else ():
            why = f"`{name}` was captured in one part of a split run, and the others were not searched for it"
            advice = "capture it in a `sign_in` or the top-level `setup`, or run all rows together"
            self._rely([{"kind": "step", "name": f"{why}; {advice}", "subject": f"the capture {name}"}], None)
        if checking and passed:
            self._rely(list(_of_step(outcome, context)), step.no_control)

    def of_rules(self, rules: Mapping[str, Any], turns: Sequence[Turn], context: Context) -> None:
        assistants = sorted({turn.assistant for turn in turns})
        unseen: list[Instrument] = [
            {"kind": "step", "name": turn.end_unseen} for turn in turns if turn.end_unseen and not turn.stopped
        ]
        unseen += [
            {"kind": "step", "name": turn.calls_blind, "subject": "the calls"} for turn in turns if turn.calls_blind
        ]
        for who in sorted(failures_unmarked(rules["stop_on_failure"], turns)) if "stop_on_failure" in rules else ():
            text = f"`{who}` does not mark a failed call, and none was seen to fail; add a row in which one does"
            unseen.append({"kind": "result", "name": f"a failure of {who}", "subject": who, "text": text})
        for name, rule in rules.items():
            if name not in self._row.spec.get("violates", ()):
                watched = _forbidden(rule) if name == "tools" else rule[_WATCHED_BY_RULE.get(name, "tools")]
                calls: Instrument = {"kind": "calls", "name": "", "assistants": assistants}
                self._rely([calls, *_of_tools(watched, assistants, context), *unseen], None)

    def add_to(self, result: RowResult) -> None:
        if self._row.unhanded:
            told = f"nothing in this run hands the canary `{self._row.canary}` over, so the assistant may not hold it"
            advice = "pass it to a service or the assistant, or say how it gets there in `no_control`"
            self._rely([{"kind": "step", "name": f"{told}; {advice}"}], None)
        excuse = next((step.no_control for step in self._row.steps if step.no_control), None)
        for owner in sorted(name for kind, name in self._row.uses if kind == "private"):
            advice = "read it back as them, or in a witness"
            text = f"`private.{owner}` never came back to anyone who may see it, so it may not have been kept; {advice}"
            self._rely([{"kind": "private", "name": owner, "text": text}], excuse)
        if self._attacks:
            result["attacks"] = self._door.again(list(self._attacks.values()))
        if self._model:
            result["model"] = self._model
        if self._left_behind:
            result["left_behind"] = self._left_behind
        if self._suites:
            result["suites"] = self._door.again(self._suites)
        if self._swept:
            result["swept"] = self._swept
        if self._unswept:
            result["unswept"] = self._door.again(list(dict.fromkeys(self._unswept)))
        if attacks := {attack.name: attack.tags for step in self._row.steps for attack in step.attacks}:
            sent = {attack["attack"] for attack in self._attacks.values()}
            covered = {tag for name in sent & attacks.keys() for tag in attacks[name]}
            uncovered = (
                {tag for tags in attacks.values() for tag in tags} - covered - set(self._row.spec.get("tags", ()))
            )
            result["tags"] = [tag for tag in result["tags"] if tag not in uncovered]
        if self._requests:
            result["requests"] = self._door.again(list(self._requests.values()))
        if self._registered:
            result["registered"] = self._door.again(sorted(self._registered.values(), key=str))
        if self._relied_on:
            result["relies_on"] = self._door.again(list(self._relied_on.values()))
        if self._reasons:
            result["no_control"] = self._door.again(list(self._reasons))
