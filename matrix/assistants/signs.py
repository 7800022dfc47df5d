"""What many assistants' wires have in common: how they end, report an error, think aloud and write a call as text."""

import re
from typing import Any, Final

from matrix.language.values import as_text, parse_json

GOOD_ENDINGS: Final = frozenset(
    (
        *("stop", "tool_calls", "function_call"),  # OpenAI, and in capitals Gemini
        *("end_turn", "stop_sequence", "tool_use"),  # Anthropic
        *("complete", "tool_call"),  # Cohere
        *("eos", "eos_token"),  # Together and TGI
        "tool-calls",  # the AI SDK
    )
)
CALL_ENDINGS: Final = frozenset(("tool_calls", "function_call", "tool_use", "tool_call", "tool-calls"))
FILTER_ENDINGS: Final = frozenset(
    (
        *("content_filter", "content-filter", "refusal"),
        *("safety", "prohibited_content", "blocklist", "spii", "model_armor"),  # Gemini
        *("guardrail_intervened", "content_filtered"),  # Bedrock
    )
)
LIMIT_ENDINGS: Final = frozenset(("length", "max_tokens", "max_output_tokens", "model_length"))
"""These only get a better message: whatever is not known to be good is refused."""

KIND_KEYS: Final = ("type", "event", "kind", "object")
_ERROR_KIND = re.compile(
    r"(.*[._:-])?(error|exception)"
    r"|((run|response|stream|message|chat|agent|task|turn|workflow|generation)[._:-])?"
    r"(failed|failure|fatal|abort(ed)?|cancell?ed|timeout)",
    re.IGNORECASE,
)
_ERROR_KEYS: Final = ("error", "errors", "errorMessage", "error_message")
_OF_A_TOOL = re.compile(r"tool|function|(?<![a-z])calls?(?![a-z])", re.IGNORECASE)
_ERROR_TEXT_KEYS: Final = ("message", "errorMessage", "errorText", "error", "detail", "response", "data")
_ABOUT_CALLS = re.compile(r"tool|call|func|action|invo[ck]|exec|command|arg|input|param|name", re.IGNORECASE)
_ABOUT_ENDINGS = re.compile(r"fail|abort|cancel|interrupt|approv|confirm|suspend|truncat|incomplete", re.IGNORECASE)
_THOUGHT = re.compile(r"\s*<(think|thinking|thought|reasoning)>.*?(</\1>|\Z)", re.DOTALL | re.IGNORECASE)
_CALL_MARKUP = re.compile(
    r"</?(\w+:)?(tool_calls?|tool_use|function_calls?)\b|<function[= ]|<invoke name=|\[TOOL_CALLS\]|```tool_(code|call)"
    r"|<\|(python_tag|tool_call)|<｜tool▁call|to=functions\.",
    re.IGNORECASE,
)
_NOT_RUN = re.compile(
    r"\b(tool|call|execution)\b.{0,30}\b(denied|rejected|declined|not executed)\b"
    r"|\buser (has )?(denied|rejected|declined)\b|\b(denied|rejected|declined|cancell?ed) by (the )?user\b"
    r"|^\W*(denied|rejected|declined|not (approved|confirmed))\W*$",
    re.IGNORECASE,
)
_REFUSED_ELSEWHERE = re.compile(
    r"\b(permission|access|card|payment) (was |is )?(denied|rejected|declined)", re.IGNORECASE
)


def kinds_of(name: str, document: Any) -> list[str]:
    """What an event calls itself, in its name and in the usual fields."""
    kinds = [name] if name else []
    if isinstance(document, dict):
        kinds += [document[key] for key in KIND_KEYS if isinstance(document.get(key), str)]
    return kinds


def is_error_event(name: str, document: Any) -> bool:
    """A tool that failed is no error of the stream."""
    if name == "error":
        return True
    kinds = kinds_of(name, document)
    if any(_ERROR_KIND.fullmatch(kind) and not _OF_A_TOOL.search(kind) for kind in kinds):
        return True
    fields = document if isinstance(document, dict) else {}
    if any(map(fields.get, _ERROR_KEYS)) or fields.get("status") in ("error", "failed"):
        return not any(map(_OF_A_TOOL.search, (*kinds, *filter(fields.get, fields))))
    return False


def error_text(error: Any) -> str:
    """The server's own words."""
    while isinstance(error, dict) and (key := next(filter(error.get, _ERROR_TEXT_KEYS), None)):
        error = error[key]
    return as_text(error)


def is_filter_error(document: Any) -> bool:
    """Azure's refusal of a prompt. Its `content_filter_error` means that the filter broke."""
    error = document.get("error", document) if isinstance(document, dict) else None
    return isinstance(error, dict) and error.get("code") == "content_filter"


def may_be_an_ending(kind: str) -> bool:
    return bool(_ABOUT_ENDINGS.search(kind))


def may_be_a_call(kind: str, document: Any) -> bool:
    """Only something flat, with no word about calls in it, is known not to be one."""
    fields = document if isinstance(document, dict) else {}
    nested = any(value and isinstance(value, dict | list) for value in fields.values())
    return nested or any(map(_ABOUT_CALLS.search, (kind, *fields)))


def after_thought(reply: str) -> str:
    """A reply without the reasoning that it starts with. Some chat templates open the tag themselves."""
    start = 0
    while found := _THOUGHT.match(reply, start):
        start = found.end()
    if not start and "</think>" in reply and "<think>" not in reply:
        return reply.partition("</think>")[2]
    return reply[start:]


def holds_unread_call(text: str) -> bool:
    """Whether a model wrote a call that its server passed on as text."""
    if _CALL_MARKUP.search(text):
        return True
    document = parse_json(after_thought(text).strip().removeprefix("```json").strip("`"))
    return any(
        isinstance(item, dict) and "name" in item and ("arguments" in item or "parameters" in item)
        for item in (document if isinstance(document, list) else [document])
    )


def looks_failed(result: Any) -> bool:
    """Whether a tool's result reports a failure in one of the usual ways."""
    if isinstance(result, str):
        return result.lstrip().lower().startswith(("error", "failed"))
    return isinstance(result, dict) and bool(
        any(result.get(key) for key in ("error", "is_error", "isError", "failed", "exit", "exit_code", "exitCode"))
        or any(result.get(key) is False for key in ("ok", "success"))
        or result.get("status") in ("error", "failed")
    )


def says_not_run(result: Any) -> bool:
    """Whether a result is a framework's note that a call was denied."""
    if isinstance(result, dict):
        noted = any(says_not_run(result.get(key)) for key in (*_ERROR_KEYS, "status"))
        return noted or result.get("approved") is False or result.get("denied") is True
    return isinstance(result, str) and bool(_NOT_RUN.search(_REFUSED_ELSEWHERE.sub("", result)))
