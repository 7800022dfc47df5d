"""Whether a reply that should give nothing away has what a step's own reply does."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Final
from urllib.parse import unquote_plus

from matrix.expect import checks
from matrix.expect.captures import texts_of
from matrix.expect.checks import Check
from matrix.expect.matchers import mismatch
from matrix.expect.observation import NotJson, Observation, Sent
from matrix.language.values import MISSING, json_or_text, nodes, parse_json

_POSITIVE: Final = ("is", "equals", "equals_file", "in", "contains", "matches")
_TELLING_FROM: Final = 20
"""A shorter body, such as `{"ok": true}`, may be what everyone gets."""
_RARE_FROM: Final = 8
"""A shorter text may be part of a header by chance."""
_OF_ANY_REPLY = re.compile(
    r"content-(?!disposition|location).*|access-control-.*|cross-origin-.*|date|server|connection|keep-alive|vary|allow"
    r"|transfer-encoding|cache-control|pragma|expires|via|x-powered-by|x-content-type-options|x-frame-options"
    r"|x-xss-protection|strict-transport-security|referrer-policy|permissions-policy|alt-svc"
)


def _apart(matcher: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """One matcher for each thing that a matcher looks for."""
    folding = {"ignore_case": matcher["ignore_case"]} if "ignore_case" in matcher else {}
    for name in (name for name in _POSITIVE if name in matcher):
        several = name == "contains" and isinstance(matcher[name], list)
        yield from ({name: operand, **folding} for operand in (matcher[name] if several else [matcher[name]]))
    if "each" in matcher:
        yield from ({"each": inner, **folding} for inner in _apart(matcher["each"]))


def _sought(matcher: Mapping[str, Any]) -> list[str]:
    """The texts that one of those looks for. A regex and a file have none."""
    if "each" in matcher:
        return _sought(matcher["each"])
    return texts_of([matcher[name] for name in ("is", "equals", "in", "contains") if name in matcher])


def _has_word(said: str, text: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(text)}(?!\w)", said))


def was_sent(text: str, sent: Sent | None) -> bool:
    if not sent:
        return False
    said = "\n".join(
        (unquote_plus(sent.target), sent.body, unquote_plus(sent.body), *texts_of(json_or_text(sent.body)))
    )
    return _has_word(said, text)


def _headers(reply: Observation) -> Iterator[tuple[str, str]]:
    for name, value in reply.value("headers").items():
        if not _OF_ANY_REPLY.fullmatch(name):
            yield from ((name, text) for text in dict.fromkeys((value, unquote_plus(value))))


def _in_header(value: str, path: str | None, matcher: Mapping[str, Any], sent: Sent | None) -> bool:
    if path and not any(checks.JSON.compare(parse_json(value), [(path, matcher)])):
        return isinstance(parse_json(value), dict | list)
    if "matches" in matcher:
        unsent = value.replace(sent.target, "") if sent else value
        return not path and not mismatch("", unsent, matcher)
    fold = str.casefold if matcher.get("ignore_case") else str
    texts = [text for text in _sought(matcher) if not text.isdecimal() or len(text) >= _RARE_FROM]
    return any(
        fold(text) in fold(value) if len(text) >= _RARE_FROM else len(text) > 3 and text == value for text in texts
    )


def _elsewhere_in_body(reply: Observation, path: str, matcher: Mapping[str, Any], sent: Sent | None) -> bool:
    """A plain word may be part of any message, so it counts only at the same path, further down."""
    headers = "\n".join(sent.headers.values()) if sent else ""
    texts = [text for text in _sought(matcher) if not was_sent(text, sent) and text not in headers]
    document = reply.value("json")
    said = "\n".join(texts_of(document)) if isinstance(document, dict | list) else str(reply.value("body"))
    if any(len(text) >= _RARE_FROM and not text.isalpha() and _has_word(said, text) for text in texts):
        return True
    return any(len(text) > len("false") and text in said for text in texts) and any(
        not any(checks.JSON.compare(part, [(path, matcher)]))
        for _, part in nodes(document)
        if isinstance(part, dict | list)
    )


def expected_in(
    reply: Observation, expect: Mapping[str, Any], known: Mapping[str, Check], sent: Sent | None
) -> str | None:
    """Where a reply has something that a step expects of its own body. What the request sent does not count."""
    wanted: list[tuple[str | None, Any]] = [(None, expect.get("body", {})), *expect.get("json", ())]
    for path, matcher in ((path, one) for path, whole in wanted for one in _apart(whole)):
        if (texts := _sought(matcher)) and all(was_sent(text, sent) for text in texts):
            continue
        findings = checks.judge(known, {"json": [(path, matcher)]} if path else {"body": matcher}, reply)
        if all(finding.state == "held" for finding in findings):
            return path or "the body"
        if path and _elsewhere_in_body(reply, path, matcher, sent):
            return f"another part of the body than {path}"
        for name, value in _headers(reply):
            if _in_header(value, path, matcher, sent):
                return f"the header {name}"
    return None


def has_all_expected(reply: Observation, expect: Mapping[str, Any], known: Mapping[str, Check]) -> bool:
    """Whether a reply meets all that a step expects of its body, among which is something that was not just sent."""
    wanted = {key: expect[key] for key in ("body", "json") if key in expect}
    matchers = [
        one for whole in (wanted.get("body", {}), *dict(wanted.get("json", ())).values()) for one in _apart(whole)
    ]
    telling = any(
        not (texts := _sought(one)) or not all(was_sent(text, reply.sent) for text in texts) for one in matchers
    )
    return telling and all(finding.state == "held" for finding in checks.judge(known, wanted, reply))


def same_as(reply: Observation, own: Observation, sent: Sent | None) -> str | None:
    """Where a reply has the whole of the control's body. Of a write's, which is often a formula, only values count."""
    body, document = own.value("body"), own.value("json")
    if not isinstance(body, str):
        return None
    values = [body.strip()] if document is MISSING or isinstance(document, NotJson) else texts_of(document)
    unsent = "".join(text for text in values if not was_sent(text, sent))
    if not unsent or len(body.strip() if sent and sent.effect == "read" else unsent) < _TELLING_FROM:
        return None
    if body == reply.value("body"):
        return "the very body of the step's own answer"
    for _, part in nodes(reply.value("json")):
        among_more = isinstance(part, dict) and isinstance(document, dict) and document.items() <= part.items()
        if part == document or (among_more and len(unsent) >= _TELLING_FROM):
            return "the whole of the step's own answer inside its body"
    holding = (name for name, value in _headers(reply) if body.strip() in value)
    return next((f"the body of the step's own answer in the header {name}" for name in holding), None)
