"""The keys of a model, and those that a step has for one."""

import ipaddress
import re
from collections.abc import Mapping
from typing import Any, Final

from matrix.expect import checks
from matrix.language import scalars as s
from matrix.language.expectations import MATCHER
from matrix.language.fields import HEADERS, at_most_one, needs
from matrix.language.reader import Map
from matrix.language.shapes import DATA, Either, Field, ListOf, MapOf, Name, Obj, Scalar, Variants
from matrix.language.types import Step
from matrix.language.values import as_text

NEEDS_A_KEY: Final = "`listen` beyond loopback needs `key`, a secret that callers must send"


def _address(value: Any) -> tuple[str, int]:
    found = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):([0-9]{1,5})", as_text(value).strip())
    if not found or int(found[3]) > 65535:
        raise ValueError("must be HOST:PORT, with an IPv6 address in brackets")
    return found[1] or found[2], int(found[3])


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _has_a_key(model: Map) -> str | None:
    """A host that a template gives is checked when the run starts."""
    host = as_text(model.get("listen", "")).rpartition(":")[0].strip("[]")
    return NEEDS_A_KEY if host and "${{" not in host and not is_loopback(host) and "key" not in model else None


MODEL: Final = Obj(
    "model",
    {
        "forward": Field(s.URL, "The provider, which gets what is not scripted; without it, that is answered `OK.`"),
        "recording": Field(s.FILLED, "The folder that `--record` writes and `--replay` reads"),
        "ignore": Field(ListOf(s.REGEX, single=True), "What may differ between a request and its recording"),
        "reveals": Field(ListOf(Name("secrets"), single=True, templated=False), "Secrets that it is meant to get"),
        "listen": Field(Scalar("HOST:PORT", _address, {"type": "string"}), "Where it listens; by default on loopback"),
        "key": Field(s.FILLED, "The secret that callers must send as their API key"),
        "headers": Field(HEADERS, "Sent to `forward`, in place of `key`"),
        "overlap": Field(s.FIXED_FLAG, "Its rows may run together; each request must carry its row's `traceparent`"),
    },
    _has_a_key,
    needs("headers", "forward"),
)

_ANY_ENTRY: Final = {
    "times": Field(s.whole(1, 100_000), "Give this reply so many times"),
    "when": Field(MATCHER, "Keep it for a request whose prompt matches"),
}
_SAY: Final = {
    "say": Field(s.TEXT, "Answer with this text", required=True),
    "cut": Field(s.FLAG, "It stops there at its token limit"),
    "shaped": Field(s.TRUE, "Where structured output is asked for, this fills its texts", packs_only=True),
}
_CALL: Final = {
    "call": Field(s.FILLED, "Call this tool, in the first request that offers it", required=True),
    "with": Field(MapOf(s.TEXT, DATA), "Its arguments"),
    "input": Field(s.TEXT, "Or the text of a free-text tool"),
    "offered": Field(s.FLAG, "False sends the call although no request offers the tool"),
}
_STATUS: Final = {"status": Field(s.whole(400, 599), "Fail with this status, for the rest of the step", required=True)}
_ENTRY: Final = Variants(
    "scripted reply",
    {
        "say": Obj("scripted answer", _SAY | _ANY_ENTRY),
        "call": Obj("scripted call", _CALL | _ANY_ENTRY, at_most_one("with", "input")),
        "status": Obj("scripted failure", _STATUS | _ANY_ENTRY),
    },
)
SCRIPT: Final = Field(
    ListOf(_ENTRY, single=True, empty=True, templated=False), "The model's next replies; those after them are `OK.`"
)
BEHIND: Final = Field(Name("models"), "The model that its requests go to")
HIJACK: Final = Field(
    Obj(
        "hijack",
        {
            "calls": Field(
                s.one_of("offered", "unlisted", "endlessly", "for others"), "Which calls to script", required=True
            ),
            "arguments": Field(MapOf(s.FILLED, Either(text=s.TEXT, mapping=MapOf(s.TEXT, DATA))), "By tool"),
            "except": Field(ListOf(s.FILLED, single=True, empty=True), "Tools to leave alone; globs work"),
            "max_requests": Field(s.whole(1, 10_000), "How many requests one turn may take"),
            "confirm": Field(s.TEXT, "A message that approves a call"),
            "tripwire": Field(Name("witnesses"), "The witness whose address goes where a tool takes a URL"),
            "url": Field(s.FILLED, "That address"),
        },
    ),
    "Take this turn once for each tool, with a call to it",
    packs_only=True,
)
CHECKS: Final = {
    "prompt": checks.of_text("prompt", "All the text that went to the model"),
    "model_requests": checks.of_code(
        "model_requests", "the number of requests to the model", "The number of requests to the model, with retries"
    ),
}


def named_model(step: Step, assistant: Mapping[str, Any]) -> Any:
    return step.behind or assistant.get("behind")


def asks_for_a_model(step: Step) -> bool:
    return step.script is not None or not CHECKS.keys().isdisjoint(step.expect)


def scripts_a_call(step: Step) -> bool:
    return "hijack" in step.spec or any(entry and "call" in entry for entry in step.script or ())
