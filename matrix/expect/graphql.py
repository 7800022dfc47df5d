"""Reading the reply to a GraphQL request, which answers 200 whatever became of it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Final, NamedTuple

from matrix.expect import telling
from matrix.expect.checks import Check
from matrix.expect.matchers import mismatch
from matrix.expect.observation import Observation, Sent, Shown, Wording
from matrix.language.graphql import PERSISTED, Asked, Root
from matrix.language.queries import query
from matrix.language.values import as_text, nodes, to_json

_NOT_SIGNED_IN: Final = r"(?i)\b401\b|(un|not.?)authenticated|invalid.?(jwt|token)|(jwt|token).?(expired|invalid)"
_ABOUT_ACCESS: Final = (
    r"(?i)\b40[13]\b|forbidden|(un|not.?)(authori[sz]ed|authenticated)|(access|permission).?(is.)?denied"
    r"|not.?(allowed|permitted|(logged|signed).?in)|(no|not have|n't have|lacks?|missing|insufficient)\b.{,30}"
    r"(permission|access|privilege|scope|right)|(auth\w*|log.?in|sign.?in).(is.)?required|must (be )?(log|sign|auth)"
)
_ACCESS_CODE: Final = (
    r"(?i)denied|^(404|not.?found|auth_?[nz]?(entication|orization)?(.?error)?|permission.?error"
    r"|insufficient.?\w*scopes?)$"
)
_OF_A_BACKEND: Final = r"(?i)EACCES|errno|denied for (table|relation|schema|database|user)"
_RARE_FROM: Final = 8


def _results(document: Any) -> list[dict[str, Any]]:
    return [one if isinstance(one, dict) else {} for one in (document if isinstance(document, list) else [document])]


def _errors(result: Mapping[str, Any]) -> list[dict[str, Any]]:
    errors = result.get("errors") or []
    listed = errors if isinstance(errors, list) else [errors]
    return [one if isinstance(one, dict) else {"message": one} for one in listed]


def errors_in(document: Any) -> list[dict[str, Any]]:
    return [error for result in _results(document) for error in _errors(result)]


def first_error(seen: Observation) -> str | None:
    """None unless the request was GraphQL."""
    errors = errors_in(seen.value("json")) if seen.sent and seen.sent.graphql else []
    return next((as_text(error.get("message", error)) for error in errors), None)


def _refusal(error: Mapping[str, Any]) -> int | None:
    """The HTTP status that an error about access amounts to. If it has a code, its words are not read."""
    extensions = error["extensions"] if isinstance(error.get("extensions"), dict) else {}
    codes = (holder.get(key) for holder in (extensions, error) for key in ("code", "errorType", "type"))
    code = next(filter(None, (*codes, extensions.get("classification"))), None)
    text = as_text(code or error.get("message", ""))
    if re.search(_NOT_SIGNED_IN, text):
        return 401
    about_access = re.search(_ABOUT_ACCESS, text) or (code and re.search(_ACCESS_CODE, text))
    return 403 if about_access and not re.search(_OF_A_BACKEND, text) else None


class Answer(NamedTuple):
    refusal: int | None
    """The HTTP status that it amounts to, if it is one."""
    failed: bool
    """It has an error that is not about access, and no data."""
    withheld: list[Root]
    """The fields that are null, or have an error about access."""
    served: list[Root]
    """Those that gave data, while another was refused by an error."""
    silent: list[Root]
    """The mutations that gave null with no error of their own."""
    deeper: list[Root]
    """Those that were refused only below their root, which is either a namespace or has run."""


def _keyed(roots: tuple[Root, ...], data: Mapping[str, Any]) -> list[Root]:
    """Where the query's text is not known, its root fields are those of the reply."""
    if roots and roots[0].key:
        return list(roots)
    unknown = roots[0] if roots else Root(PERSISTED, "query", "")
    return [unknown._replace(key=key) for key in data if key != "__typename"] or list(roots)


def _is_inner(root: Root, path: list[Any]) -> bool:
    return len(path) == 2 and path[1] in root.inner


def answer_to(asked: Asked, document: Any) -> Answer:
    results = _results(document)
    results = results if len(results) == len(asked.parts) else (results or [{}])[:1] * len(asked.parts)
    refusals, withheld, served, silent = list[int](), list[Root](), list[Root](), list[Root]()
    deeper = list[Root]()
    given = ran = crashed = troubled = False
    for roots, result in zip(asked.parts, results, strict=True):
        data, errors = result["data"] if isinstance(result.get("data"), dict) else {}, _errors(result)
        troubled |= bool(errors)
        paths = [(error["path"] if isinstance(error.get("path"), list) else [], _refusal(error)) for error in errors]
        refusals += [status for _, status in paths if status]
        for root in _keyed(roots, data):
            own = [(path, status) for path, status in paths if not root.key or path[:1] in ([], [root.key])]
            denied, null = [path for path, status in own if status], data.get(root.key) is None
            if null or denied:
                withheld.append(root)
            else:
                served.append(root)
            may_write = root.type in ("mutation", PERSISTED)
            if may_write and root.key in data and null and not own:
                silent.append(root)
            given |= not null
            crashed |= null and bool(own) and not denied
            if may_write and denied and all(_is_inner(root, path) for path in denied):
                deeper.append(root)
            elif may_write and all(len(path) > 1 for path in denied):  # only its result was kept back
                ran |= bool(denied) or not null
    if refusals and not ran and not crashed:
        return Answer(max(refusals), False, withheld, served, silent, deeper)
    null = not given and not troubled and all(isinstance(result.get("data"), dict) for result in results)
    return Answer(404 if null else None, troubled and not given and not ran, withheld, [], silent, [])


def answer_in(seen: Observation) -> Answer | None:
    """None unless the request was GraphQL."""
    asked = seen.sent and seen.sent.graphql
    return answer_to(asked, seen.value("json")) if asked and "json" in seen.named else None


def _data(seen: Observation) -> set[tuple[str, str]]:
    """Each value with its path, in which the items of a list are not told apart."""
    return {
        (".".join(("data", *(key for key in keys if isinstance(key, str)))), as_text(value))
        for result in _results(seen.value("json"))
        for keys, value in nodes(result.get("data"))
        if "__typename" not in keys and not isinstance(value, dict | list | None)
    }


def shared_data(reply: Observation, own: Observation, sent: Sent | None) -> str | None:
    """Where a refusal holds some of the data that its control got. What was sent counts only if there is no more."""
    if not (sent and sent.graphql):
        return None
    data = _data(own)
    unsent = {(path, text) for path, text in data if not telling.was_sent(text, sent)}
    if same := (unsent or data) & _data(reply):
        return f"the step's own data at {min(same)[0]}"
    elsewhere = to_json([reply.value("body"), _results(reply.value("json")), reply.value("headers")])
    quoted = (path for path, text in sorted(unsent) if len(text) >= _RARE_FROM and to_json(text)[1:-1] in elsewhere)
    return next((f"what the step's own answer has at {path}" for path in quoted), None)


def _unexpected(errors: list[dict[str, Any]], expect: Mapping[str, Any]) -> Iterator[Wording]:
    if not errors:
        return
    for path, _ in expect.get("json", ()):
        if re.match(r"\$(\[[^]]*\])?\W*errors\b", path) or query(path).all({"errors": errors}):
            return
    sought = {name: one for name, one in expect.get("body", {}).items() if name in ("contains", "matches")}
    if not sought or mismatch("", to_json({"errors": errors}), {**expect["body"], **sought}):
        yield "the reply has a GraphQL error, and the step expects nothing of `$.errors`: ", Shown(errors[0])


ERRORS: Final = Check(None, "errors", _unexpected)
"""It is given the step's whole `expect`."""
