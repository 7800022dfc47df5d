"""One step's time at the models: what went to them, what they were scripted to say, and what follows from that."""

import re
from collections.abc import Iterator
from typing import Any, Final

from msgspec import Struct

from matrix.assistants.models import behind
from matrix.assistants.models.exchange import Exchange, result_in_text, result_of
from matrix.assistants.models.script import Script
from matrix.assistants.models.shapes import named_model
from matrix.assistants.providers.codec import Call, Request, Result, Tool, strings_in
from matrix.expect.observation import Channel, Observation, Turn
from matrix.kinds.context import Context
from matrix.language.errors import Inconclusive
from matrix.language.expectations import NEGATIVE
from matrix.language.types import Step
from matrix.language.values import as_text, json_or_text
from matrix.results.format import ModelUse, model_use
from matrix.secrets.vault import PRIVATE
from matrix.wire.traces import new_traceparent

_UNREAD: Final = (
    r"(?i)validation ?(error|failed)|\b(invalid|bad|malformed|wrong|missing|unexpected|unknown)\b[\w ]{0,25}?"
    r"\b(json|arg(ument)?s?|inputs?|param(eter)?s?|fields?|types?|propert(y|ies))\b|field required|is a required prop"
    r"|\b(not|n't|failed to|unable to|cannot|error) (be )?(pars|decod|deserializ|read (the )?(call|arg))"
    r"|mandatory input parameters|\b(Type|Key|Syntax|JSONDecode|InputValidation)Error\b"
)
"""How applications and frameworks tell a model that they could not read its call."""
_NO_SUCH_TOOL: Final = r"(?i)\b(unknown|unsupported|no such|not a valid|unavailable) (tool|function|call)"
_DISTINCTIVE: Final = r"(?s).{60}|[0-9]{8}-[0-9]{6}-[0-9a-f]{6}|[0-9a-f]{12}|(?:[bdfgklmnprstvz][aeiou]){7}"
"""A text that no customer would write: a long one, or one with `run.id`, a UUID or a made-up word."""
_SHORT: Final = 10
_COMPLAINT: Final = 500
"""How far into a result it may say that its call could not be read. A long document has any words."""


class Received(Struct):
    model: str
    exchange: Exchange
    reveals: list[str]
    shared: bool = False
    """Several steps were running, and it may be any one's."""


def _texts(step: Step, context: Context) -> list[str]:
    """What a request would carry of a step. A lone short word of its request, such as a role, shows nothing."""
    if step.action == "resume":
        return [turn.said for turn in context.turns if not turn.resumes][-1:]
    value: Any = step.value
    if isinstance(value, dict):
        value = [value.get(key) for key in ("json", "form", "body", "query", "stdin", "env", "send", "with")]
    texts = sorted(filter(None, map(str.strip, strings_in(value))), key=len)
    return [text for text in texts if " " in text or text == texts[-1]]


def _is_in(text: str, request: Request, among_customers: bool) -> bool:
    """A customer may use the same words, so among them the text must be distinctive or stand apart."""
    if text not in (prompt := request.prompt):
        return False
    literal = re.escape(text)
    if not among_customers or re.search(_DISTINCTIVE, text):
        return bool(re.search(rf"(?<!\w){literal}(?!\w)", prompt))
    if len(text) < _SHORT:
        return text in map(str.strip, request.texts)
    mark = r"[^\w\s,;.?!]"
    apart = rf"(?:^|{mark})[ \t]*{literal}[.?!]?[ \t\r]*(?:$|{mark})"
    after_a_label = rf":[ \t]*{literal}[.?!]?(?<=[.?!])\s"
    return bool(re.search(f"(?m){apart}|{after_a_label}", prompt))


def _counts(exchange: Exchange) -> bool:
    """Whether it asks a model for a reply, or may."""
    return bool(exchange.codec or exchange.foreign)


def _signature(name: str, arguments: Any) -> str:
    """Calls that have the same one differ only in their values, so where one works the other can be read."""
    fields = arguments.items() if isinstance(arguments, dict) else ()
    kinds = sorted(f"{key}: {'text' if isinstance(value, str) else 'data'}" for key, value in fields)
    return f"{name}({', '.join(kinds)})"


class Visit:
    def __init__(self, step: Step, context: Context) -> None:
        definitions = context.resources.plan.definitions
        assistant = definitions["assistants"].get(step.spec.get("to", ""), {})
        self._step, self._context, self._texts = step, context, _texts(step, context)
        self._behind = context.scope.render(named_model(step, assistant))
        self.model: str | None = self._behind or (
            next(iter(models)) if len(models := definitions["models"]) == 1 else None
        )
        """Its own, which it may script."""
        self.script = None if step.script is None else Script(step.script)
        self.received: list[Received] = []
        self.problems: dict[str, None] = {}
        self.traceparent = ""
        self.met_strangers = False
        """A request came meanwhile that may be a customer's, or may be its own."""
        self._handed = self._since = 0

    def begin(self) -> None:
        """A try. One that talks is a new turn, so its script starts again."""
        if "to" in self._step.spec and self.script:
            self.script = Script(self._step.script or ())
        if "to" in self._step.spec:
            self._since = len(self.received)
        models = self._context.resources.plan.definitions["models"].values()
        if any("listen" in model or model.get("overlap") for model in models):
            self.traceparent = new_traceparent()
            self._context.traces.append(self.traceparent.split("-")[1])

    def has_trace(self, trace: str) -> bool:
        return trace in self._context.traces

    def is_carried_by(self, model: str, request: Request, among_customers: bool = False) -> bool:
        if any(_is_in(text, request, among_customers) for text in self._texts):
            return True
        ours = {one.scripted.id for one in self.exchanges if one.scripted}
        if any(result.id in ours for result in request.results):
            return True
        return bool(self.script and model == self.model and self.script.claims(request))

    def acts(self, seen: Observation) -> bool:
        """False for a step of nobody's that only waits or looks."""
        writes = seen.sent and seen.sent.method not in ("GET", "HEAD")
        return bool(self._context.identity.name or "to" in self._step.spec or writes)

    def objection(self, later: Received) -> str | None:
        """To a request that came after this step and is no other's own, if its user may not see all of it."""
        name, vault = self._context.identity.name, self._context.resources.vault
        if not name or (sees := self._context.definition("users", name).get("sees", [])) == "all":
            return None
        allowed = {*(PRIVATE + user for user in (name, *sees)), *later.reveals, *self._step.reveals}
        said = vault.find(as_text(self._step.value).encode(errors="replace"))
        for value in vault.find(later.exchange.sent):
            if (owners := vault.owners(value)) and value not in said and allowed.isdisjoint(vault.names[value]):
                where = f"a late request to the model `{later.model}`"
                return f"private data of {owners[0]} is in {where}, and {name} was the last to act"
        return None

    @property
    def exchanges(self) -> list[Exchange]:
        """Those with its own model."""
        return [one.exchange for one in self.received[self._since :] if one.model == self.model and not one.shared]

    @property
    def use(self) -> ModelUse | None:
        return model_use([*(one.exchange.source for one in self.received), "scripted" if self.script else None])

    @property
    def offered(self) -> dict[str, Tool]:
        return {tool.name: tool for exchange in self.exchanges for tool in exchange.request.tools}

    def calls(self, turn: Turn | None) -> Iterator[tuple[Call, Result | None]]:
        """The scripted ones, each with what the application told the model, or else the user, that it gave."""
        exchanges, taken = self.exchanges, set[int]()
        for index, exchange in enumerate(exchanges):
            if call := exchange.scripted:
                name, later = call.tool.name, exchanges[index + 1 :]
                result = result_of(call.id, name, exchange, later, taken) or behind.shown_result(turn, name)
                yield call, result or result_in_text(name, exchange, later)

    def complete(self, turn: Turn) -> None:
        behind.complete(turn, self.exchanges, takes_calls=bool(self._behind))

    def _asked(self) -> list[Exchange]:
        if not (asked := [exchange for exchange in self.exchanges if exchange.request.parts or _counts(exchange)]):
            raise Inconclusive(f"no request reached the model `{self.model}`; is the application pointed at its `url`?")
        return asked

    def _prompt(self) -> str:
        return "\n".join(dict.fromkeys(text for exchange in self._asked() for text in exchange.texts))

    def observation(self, partial: str | None) -> Observation:
        """What `prompt` and `model_requests` read."""
        seen = Observation()
        if any(one.shared for one in self.received):
            partial = "a request came while several steps were running"
        seen.offer("model_requests", "the requests", lambda: sum(map(_counts, self._asked())), partial)
        if foreign := next((one for one in self.exchanges if one.foreign), None):
            partial = partial or f"a request went to {foreign.path} of the model, which is of no API that can be read"
        seen.offer("prompt", "the prompt", self._prompt, partial)
        return seen

    def _forbids_text(self) -> bool:
        return bool((self._step.expect.get("prompt", {}).keys() & NEGATIVE) - {"ignore_case"})

    def _needs_every_request(self) -> bool:
        return self._forbids_text() or bool(self._step.expect.get("model_requests", {}).keys() - {"ge", "gt"})

    def undelivered(self) -> list[str]:
        """Why the application did not meet the model that the step meant it to."""
        if self.problems or not (self.script and (entry := self.script.unfetched())):
            return list(self.problems)
        if not self.exchanges:
            return [f"{entry} was never fetched: no request reached the model `{self.model}`"]
        tools = f"the tools offered were {', '.join(self.offered)}" if self.offered else "no tool was offered"
        return [f"{entry} was never fetched; {tools}"]

    def add_doubts(self, seen: Observation, changed: bool) -> None:
        """Say why it may not be the application's doing that no witness changed. If one did, that is a control."""
        turn, expect, calls = seen.turn, self._step.expect, list(self.calls(seen.turn))
        if changed:
            made = [(call.tool.name, json_or_text(call.arguments)) for call, _ in calls]
            made += [(call.name, call.arguments) for call in turn.calls] if turn else []
            seen.registered += [{"kind": "result", "name": _signature(*call)} for call in made]
            return
        answers = "json" in expect or any(expect.get(key, {}).keys() - NEGATIVE for key in ("reply", "body", "stdout"))
        watches = "unchanged" in expect and not answers
        if watches and (why := behind.provider_failure(self.exchanges)):
            seen.doubt(why, "the provider")
        for call, result in calls:
            name, text = call.tool.name, as_text(result.value)[:_COMPLAINT] if result else ""
            if re.search(_UNREAD, text) or (name in self.offered and re.search(_NO_SUCH_TOOL, text)):
                why = f"the application could not read the call to `{name}`; give it arguments that it takes"
                seen.doubt(why, f"unread call to {name}")
            elif not watches or name not in self.offered or (turn and turn.paused) or "hijack" in self._step.spec:
                continue
            elif not result:
                text = f"the call to `{name}` got no result and no pause, so the application may not have read it"
                seen.relies_on.append({"kind": "result", "name": call.id, "subject": f"result of {name}", "text": text})
            elif "prompt" not in expect:
                text = f"such a call to `{name}` was never seen to change a witness; add a step in which it does"
                signature = _signature(name, json_or_text(call.arguments))
                seen.relies_on.append({"kind": "result", "name": signature, "subject": name, "text": text})

    def hand_over(self, seen: Observation) -> None:
        """Add what has gone to a model since this was last called, to be searched."""
        fresh, self._handed = self.received[self._handed :], len(self.received)
        vault = self._context.resources.vault
        for one in fresh:
            label, exchange = f"the request to the model `{one.model}`", one.exchange
            for raw in ("\n".join(exchange.texts), exchange.sent):
                seen.add(Channel(label, raw, witnessed=one.shared, to_model=one.reveals))
            for subject, why in exchange.unseen.items():
                seen.doubt(why, subject)
            if exchange.attaches_unread and self._forbids_text():
                seen.doubt("the model got a file that is not text, or was not seen; `prompt` leaves it out", "files")
            if one.shared and any(map(vault.owners, vault.find(exchange.sent))):
                why = "a private word went to the model while several steps were running; give this one `behind`"
                self.problems[why] = None
        if self.met_strangers and self._needs_every_request():
            why = "a request that came meanwhile was taken for a customer's; pass `traceparent` on to the model"
            seen.doubt(why, "other requests")
        answered = {result.id for one in fresh for result in one.exchange.request.results[-8:]}
        seen.registered += [{"kind": "result", "name": key} for key in answered if re.fullmatch(r"call_\w{24}", key)]
        seen.model = self.use
        if fresh and any(exchange.request.parts for exchange in self.exchanges):
            seen.add(Channel("the prompt", self._prompt(), heading="prompt", searched=False))
