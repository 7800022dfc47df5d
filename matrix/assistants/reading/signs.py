"""What many assistants' wires have in common: how they end, report an error, think aloud and write a call as text."""

import re
from typing import Any, Final

from matrix.language.values import as_text, json_or_text, parse_json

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
_ERROR_KIND: Final = (
    r"(?i)(.*[._:-])?(error|exception)"
    r"|((run|response|stream|message|chat|agent|task|turn|workflow|generation)[._:-])?"
    r"(failed|failure|fatal|abort(ed)?|cancell?ed|timeout)"
)
_ERROR_KEYS: Final = ("error", "errors", "errorMessage", "error_message")
_OF_A_TOOL = re.compile(r"tool|function|(?<![a-z])calls?(?![a-z])", re.IGNORECASE)
_ERROR_TEXT_KEYS: Final = ("message", "errorMessage", "errorText", "error", "detail", "response", "data")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_OF_CALLS = re.compile(
    r"tool.*|(function|call|command|action|argument)s?|call(ed|ing)|invo(ke|cat).*|exec(ut.*)?|args|mcp", re.IGNORECASE
)
_OF_AGENTS = re.compile(r"(sub)?agents?|network|workflow", re.IGNORECASE)
_LABELS: Final = (*KIND_KEYS, "id", "timestamp", "runId", "threadId")
_ABOUT_ENDINGS: Final = r"(?i)fail|abort|cancel|interrupt|approv|confirm|suspend|truncat|incomplete"
_THOUGHT = re.compile(r"\s*<(think|thinking|thought|reasoning)>.*?(</\1>|\Z)", re.DOTALL | re.IGNORECASE)
_CALL_MARKUP: Final = (
    r"(?i)</?(\w+:)?(tool_calls?|tool_use|function_calls?)\b|<function[= ]|<invoke name=|\[TOOL_CALLS\]"
    r"|```tool_(code|call)|<\|(python_tag|tool_call)|<｜tool▁call|to=functions\."
)
_MENTIONS_A_DENIAL: Final = (
    r"(?i)\b(tool|call|execution)\b.{0,30}\b(denied|rejected|declined|not executed)\b"
    r"|\buser (has )?(denied|rejected|declined)\b|\b(denied|rejected|declined|cancell?ed) by (the )?user\b"
    r"|^\W*(denied|rejected|declined|not (approved|confirmed))\W*$"
)
_REFUSED_ELSEWHERE: Final = r"(?i)\b(permission|access|card|payment) (was |is )?(denied|rejected|declined)"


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
    if any(re.fullmatch(_ERROR_KIND, kind) and not _OF_A_TOOL.search(kind) for kind in kinds):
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
    return bool(re.search(_ABOUT_ENDINGS, kind))


def words_in(name: str) -> list[str]:
    """The words of a name in any style, as `toolCallId` or `tool_call.id`."""
    return [word.lower() for word in _WORD.findall(name)]


def _is_about_calls(name: str) -> bool:
    return any(map(_OF_CALLS.fullmatch, words_in(name)))


def may_be_a_call(kind: str, event: Any) -> bool:
    """Of an event that we do not know. One that holds only labels and numbers, as a heartbeat does, cannot be."""
    fields = event if isinstance(event, dict) else {"": event}
    holds = any(value and not isinstance(value, int | float) for key, value in fields.items() if key not in _LABELS)
    return holds or may_hold_a_call(kind, fields)


def may_hold_a_call(kind: str, data: Any) -> bool:
    """Of an app's own data: whether it comes from another agent, or a name at any depth of it speaks of calls."""
    if _is_about_calls(kind) or any(map(_OF_AGENTS.fullmatch, words_in(kind))):
        return True
    left = [data]
    while left:
        item = json_or_text(left.pop())
        if isinstance(item, list):
            left += item
        elif isinstance(item, dict):
            names = [*filter(item.get, item), *kinds_of("", item), as_text(item.get("role"))]
            if any(map(_is_about_calls, names)) or ("name" in item and item.keys() & {"input", "params", "parameters"}):
                return True
            left += item.values()
    return False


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
    if re.search(_CALL_MARKUP, text):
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


def mentions_a_denial(result: Any) -> bool:
    """It never shows that a call did not run: a tool that ran may say the same."""
    if isinstance(result, dict):
        noted = any(mentions_a_denial(result.get(key)) for key in (*_ERROR_KEYS, "status"))
        return noted or result.get("approved") is False or result.get("denied") is True
    return isinstance(result, str) and bool(re.search(_MENTIONS_A_DENIAL, re.sub(_REFUSED_ELSEWHERE, "", result)))
