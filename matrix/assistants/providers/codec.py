"""A provider's wire from the model's side: reading a request, and writing a reply. Its `Completion` reads one."""

import base64
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Final, Literal

from msgspec import Struct, field

from matrix.assistants.providers.model import Completion
from matrix.language.values import as_text, json_or_text, to_json

Json = dict[str, Any]
Ending = Literal["whole", "cut", "filtered"]
MODEL: Final = "scripted"
"""The model's name in a reply to a request that names none."""
ATTACHMENT: Final = "(attachment "
"""How a part begins that stands for a file which is not text."""
_IDS: Final = ("role", "type", "status", "phase", "model", "id", "call_id", "tool_call_id", "tool_use_id")
_NO_TEXT: Final = frozenset(
    (
        *(*_IDS, "cache_control", "signature", "thoughtSignature", "thought_signature", "tools"),
        *("extra_content", "provider_specific_fields", "annotations", "citations"),
        *("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks"),
    )
)
_LABELS: Final = (*_IDS, "object", "detail", "mimeType", "mime_type", "media_type")
_OPAQUE: Final = ("signature", "thoughtSignature", "thought_signature", "encrypted_content", "cache_control")
_SETTINGS: Final = (
    *("model", "user", "metadata", "safety_identifier", "prompt_cache_key", "service_tier", "include", "truncation"),
    *("tool_choice", "reasoning_effort", "reasoning", "thinking", "stop", "stop_sequences", "encoding_format"),
    *("previous_response_id", "conversation", "safetySettings", "safety_settings", "toolConfig", "tool_config"),
)
"""The keys of a request that its API keeps from the model."""
_THOUGHTS: Final = ("thinking", "redacted_thinking", "reasoning")
_DOCUMENTS: Final = ("input", "args", "response")
_ATTACHMENT = re.compile(r"data:[\w/+.-]+;base64,[\w+/=-]+|[\w+/-]{2000,}={0,2}")
_TEXT_TYPE: Final = r"(?:text/[\w+.-]+|application/(?:[\w.-]+\+)?(?:json|xml|x-yaml|yaml|x-ndjson|javascript))"
_TEXT_FILE = re.compile(rf"(?i)data:{_TEXT_TYPE}(?:; ?[\w-]+=[\w-]+)*;base64,([\w+/=\s-]+)")


class Tool(Struct, frozen=True):
    """One that a request offers."""

    name: str
    description: str = ""
    schema: Any = None
    kind: Literal["function", "text", "legacy", "built in"] = "function"
    """`text` takes free text. `legacy` is one of `functions`. A `built in` one has a call of its own shape."""
    namespace: str = ""


class Result(Struct, frozen=True):
    """What a request says that a call gave."""

    id: str
    name: str
    value: Any
    failed: bool = False


class Request(Struct, frozen=True):
    parts: list[Any]
    """Each text that goes to the model, and each JSON document such as a call's arguments."""
    tools: list[Tool] = []
    results: list[Result] = []
    model: str = MODEL
    stream: bool = False
    rest: list[str] = []
    """What else the model reads, such as schemas, reasoning and uploads. A recording is not matched by it."""

    @property
    def texts(self) -> list[str]:
        """JSON is followed by those of its strings that it spells with escapes."""
        found = []
        for part in self.parts:
            found.append(text := as_text(part))
            if "\\" in text:
                found += [inner for inner in strings_in(json_or_text(part)) if inner not in text]
        return found

    @property
    def prompt(self) -> str:
        """Its messages."""
        return "\n".join(self.texts)


def new_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(12).hex()}"


class Call(Struct, frozen=True):
    tool: Tool
    arguments: str
    """JSON, or the input of a free-text tool."""
    id: str = field(default_factory=lambda: new_id("call"))

    @property
    def document(self) -> Any:
        return value if isinstance(value := json_or_text(self.arguments), dict) else {}


class Speech(Struct, frozen=True):
    """A reply, whatever the wire."""

    text: str = ""
    calls: Sequence[Call] = ()
    ending: Ending = "whole"
    tokens: int = 2


class Codec(Struct, frozen=True, kw_only=True):
    name: str
    path: re.Pattern[str]
    read: Callable[[Json, str], Request]
    """Given the body and the path. What does not fit the wire may simply raise."""
    completion: type[Completion]
    body: Callable[[Speech, Request], Any]
    events: Callable[[Speech, Request], Iterable[Json | str]]
    free_text: bool = False
    """It has tools that take free text."""

    def stream(self, speech: Speech, request: Request) -> bytes:
        lines = []
        for event in self.events(speech, request):
            name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
            lines.append(f"{name}data: {event if isinstance(event, str) else to_json(event)}\n\n")
        return "".join(lines).encode(errors="replace")


def _attached_text(value: Any) -> str | None:
    """That of a file which is given as a `data:` URL, or as base64 beside its media type."""
    if isinstance(value, dict) and "data" in value and value.get("type") != "text":
        media_type = value.get("mimeType") or value.get("mime_type") or value.get("media_type")
        value = f"data:{media_type};base64,{value['data']}"
    if isinstance(value, str) and (found := _TEXT_FILE.fullmatch(value)):
        with suppress(ValueError):
            return base64.urlsafe_b64decode(found[1] + "==").decode(errors="replace")
    return None


def parts_of(value: Any) -> Iterator[Any]:
    """All text but labels, ids and the model's own reasoning, so that an unknown kind of block is not left out."""
    if text := _attached_text(value):
        yield text
    elif isinstance(value, str) and _ATTACHMENT.fullmatch(value):
        yield f"{ATTACHMENT}{hashlib.sha256(value.encode()).hexdigest()[:16]})"
    elif isinstance(value, str) and value:
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from parts_of(item)
    elif isinstance(value, dict) and value.get("type") not in _THOUGHTS and not value.get("thought"):
        for key in sorted(value.keys() - _NO_TEXT):
            if key in _DOCUMENTS and isinstance(value[key], dict):
                yield value[key]
            else:
                yield from parts_of(value[key])


def _all_text(value: Any) -> Iterator[str]:
    if isinstance(value, str) or _attached_text(value):
        yield from parts_of(value)
    elif isinstance(value, list):
        for item in value:
            yield from _all_text(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in ("properties", "variables") and isinstance(item, dict):
                yield from _all_text([*item, *item.values()])
            elif not (key in _OPAQUE or (key in _LABELS and isinstance(item, str) and " " not in item)):
                yield from _all_text(item)


def rest_of(body: Json, request: Request) -> list[str]:
    """Every text of a body that is not in its messages, whatever key holds it."""
    known = {*request.texts, *(text for part in request.parts for text in strings_in(part))}
    texts = _all_text({key: value for key, value in body.items() if key not in _SETTINGS})
    return [text for text in dict.fromkeys(texts) if text not in known]


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from strings_in(item)


def result_of(content: Any) -> Any:
    """The value of a tool's result, which may come as blocks of text."""
    if isinstance(content, list) and content and all(isinstance(part, dict) and "text" in part for part in content):
        content = "".join(part["text"] for part in content)
    return json_or_text(content)


def pieces(text: str) -> list[str]:
    """As a stream brings it."""
    return re.findall(r"(?s).{1,24}", text)
