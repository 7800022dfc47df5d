"""A step's `expect`, applied to the channels that its action gave. Each key comes out held, broken or unobserved."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import replace

from matrix.expect import absence
from matrix.expect.files import as_change
from matrix.expect.matchers import BOUNDS, Matcher, code_mismatch, json_mismatches, mismatch, spelled_mismatch
from matrix.expect.observation import Finding, NotJson, Observation, Shown, Wording, held, unobserved
from matrix.language import expectations as e
from matrix.language.errors import Inconclusive
from matrix.language.queries import TooSlow, query
from matrix.language.shapes import Field
from matrix.language.values import MISSING, as_text, read_float, show_duration, to_json

_GRAVEST_FIRST: Final = ("broken", "unobserved", "held")
Compare = Callable[[Any, Any], Iterable[Wording | None]]
"""What is wrong with a channel's value, given what was expected."""


class Check(Struct, frozen=True):
    """One key of an `expect`."""

    field: Field | None
    """None for one that only an action's default can ask for."""
    channel: str
    compare: Compare
    """For a whole reading."""
    forbidden: Compare | None = None
    """What a partial reading already breaks, whatever the rest may be."""
    enough: Callable[[Any], bool] | None = None
    """Whether what is expected only asks for something to be there, which a partial reading can show."""
    lasting: bool = False
    """What is `forbidden` is a deed, which trying again cannot undo."""
    exact: str = ""
    """The channel that has the same as bytes, which `equals_file` reads."""
    over_pages: Callable[[list[Any], Any], Iterable[Wording | None]] | None = None
    """As `compare`, given the channel's value on each page."""
    absent: Callable[[Any], bool] = lambda wanted: False
    """Whether what is expected says that something is not there, which takes all pages to tell."""


def _judge_bytes(key: str, check: Check, matcher: Matcher, seen: Observation) -> list[Finding]:
    file = matcher["equals_file"]
    (finding,) = _judge(key, Check(None, check.exact, check.compare), {"equals_file": file}, seen)
    if finding.state == "broken":
        finding = replace(finding, change=as_change(seen.value(check.exact), file))
    rest = {name: operand for name, operand in matcher.items() if name != "equals_file"}
    return [finding, *_judge(key, check, rest, seen)] if rest.keys() - {"ignore_case"} else [finding]


def _judge(key: str, check: Check, wanted: Any, seen: Observation) -> list[Finding]:
    if check.exact in seen.named and "equals_file" in wanted:
        return _judge_bytes(key, check, wanted, seen)
    channel = seen.named.get(check.channel)
    if channel is None and seen.copies:
        of_copies = [_judge(key, check, wanted, copy) for copy in seen.copies]
        return min(of_copies, key=lambda findings: min(_GRAVEST_FIRST.index(finding.state) for finding in findings))
    if channel is None:
        return [unobserved(f"nothing showed `{key}`", key=key)]
    if check.over_pages and (seen.pages or seen.pages_unread) and not channel.partial and check.absent(wanted):
        values = [page.value(check.channel) for page in (seen, *seen.pages)]
        findings = [Finding("broken", parts, key) for parts in check.over_pages(values, wanted) if parts]
        return findings or [unobserved(seen.pages_unread, key=key) if seen.pages_unread else held(key)]
    whole = not channel.partial or (channel.ascii_whole and to_json(wanted).isascii())
    deeds = []
    if check.forbidden and (check.lasting or not whole):
        deeds = list(filter(None, check.forbidden(channel.value, wanted)))
    if whole:
        wrong = list(filter(None, check.compare(channel.value, wanted)))
    elif deeds or (check.enough and check.enough(wanted) and not any(check.compare(channel.value, wanted))):
        wrong = deeds
    else:
        return [unobserved(f"`{key}` cannot be told from part of {channel.label}: {channel.partial}", key=key)]
    if not wrong:
        return [held(key)]
    return [Finding("broken", parts, key, lasting=check.lasting and bool(deeds)) for parts in wrong]


def judge(checks: Mapping[str, Check], expect: Mapping[str, Any], seen: Observation) -> list[Finding]:
    """Keys that are not among `checks` are left to the caller."""
    findings = []
    for key, wanted in expect.items():
        if key in checks:
            try:
                findings += _judge(key, checks[key], wanted, seen)
            except TooSlow:  # the caller may try again with more time
                raise
            except Inconclusive as problem:
                findings.append(unobserved(str(problem), key=key))
    if seen.error:  # the one cause of all that went unobserved
        return [*(finding for finding in findings if finding.state == "broken"), unobserved(seen.error)]
    return findings


def _only(matcher: Matcher, *names: str) -> Matcher:
    return {name: operand for name, operand in matcher.items() if name in (*names, "ignore_case")}


def _for_text(matcher: Matcher) -> Matcher:
    """No text is the number 0, so `not_equals: 0` could never fail. It stands for the text that it spells."""
    spelled = dict(matcher)
    if "not_equals" in matcher:
        spelled["not_equals"] = as_text(matcher["not_equals"])
    if "not_in" in matcher:
        spelled["not_in"] = [as_text(operand) for operand in matcher["not_in"]]
    return spelled


def of_value(name: str, doc: str) -> Check:
    """A matcher for the channel of the same name."""
    return Check(Field(e.MATCHER, doc), name, lambda value, matcher: [mismatch(name, value, matcher)])


def of_text(name: str, doc: str, exact: str = "") -> Check:
    """As `of_value`, for text that may be partial."""

    def forbidden(text: Any, matcher: Matcher) -> list[Wording | None]:
        return [mismatch(name, text, _only(matcher, "not_contains", "not_matches"))] if isinstance(text, str) else []

    def compare(text: Any, matcher: Matcher) -> list[Wording | None]:
        return [mismatch(name, text, _for_text(matcher) if isinstance(text, str) else matcher)]

    def over_pages(texts: list[Any], matcher: Matcher) -> list[Wording | None]:
        return compare("\n".join(texts), matcher)

    return replace(
        of_value(name, doc),
        over_pages=over_pages,
        absent=absence.of_text,
        compare=compare,
        exact=exact,
        forbidden=forbidden,
        enough=lambda matcher: _only(matcher, "contains", "matches") == matcher,
    )


def of_code(name: str, label: str, doc: str) -> Check:
    return Check(Field(e.CODE_MATCHER, doc), name, lambda code, matcher: [code_mismatch(label, code, matcher)])


def _json(document: Any, matchers: Any) -> list[Wording]:
    if isinstance(document, NotJson):
        return [(f"the {document.name} is not JSON: ", Shown(document.text))]
    return json_mismatches(document, matchers)


def _json_over_pages(documents: list[Any], matchers: Any) -> list[Wording]:
    if strangers := [document for document in documents if isinstance(document, NotJson)]:
        return _json(strangers[0], matchers)
    whole, messages = absence.merged(documents), []
    for path, matcher in matchers:
        wrong = json_mismatches(whole if absence.of_json(path, matcher) else documents[0], [(path, matcher)])
        negative = _only(matcher, *e.NEGATIVE)
        for number, document in enumerate(documents, 1):  # a value outside the lists differs from page to page
            if query(path).all(document) and not wrong:
                wrong = json_mismatches(document, [(path, negative)], f"on page {number}, ")
        messages += wrong
    return messages


def _headers(headers: Mapping[str, str], matchers: Any) -> Iterator[Wording | None]:
    for name, written in matchers:
        text, matcher = headers.get(name.lower()), _for_text(written)
        if text and re.fullmatch(r"-?[0-9]{1,100}(\.[0-9]+)?", text):
            number = read_float(text) if "." in text else int(text)
            yield spelled_mismatch(f"header {name}", text, number, matcher, BOUNDS)
        else:
            yield mismatch(f"header {name}", MISSING if text is None else text, matcher)


def _time(seconds: float, matcher: Matcher) -> Iterator[Wording]:
    if mismatch("time", seconds, matcher):
        words = {"lt": "under", "le": "at most", "gt": "over", "ge": "at least"}
        limits = [f"{words[name]} {show_duration(limit)}" for name, limit in matcher.items() if name in words]
        yield (f"it took {show_duration(seconds)}, expected {' and '.join(limits) or 'another time'}",)


JSON: Final = Check(
    Field(e.JSON_MATCHERS, "JSONPath queries and their matchers"),
    "json",
    _json,
    over_pages=_json_over_pages,
    absent=lambda matchers: any(absence.of_json(*pair) for pair in matchers),
)
HEADERS: Final = Check(Field(e.HEADER_MATCHERS, "Header names and their matchers"), "headers", _headers)
TIME: Final = Check(Field(e.TIME_MATCHER, "How long it took; a plain duration is an upper limit"), "time", _time)
