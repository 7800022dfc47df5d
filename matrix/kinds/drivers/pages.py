"""Replies that say that they have a next page, and following those."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Final, NamedTuple
from urllib.parse import parse_qsl, quote, unquote_plus

from msgspec.structs import replace

from matrix.expect.graphql import first_error
from matrix.expect.observation import Observation
from matrix.kinds.context import Context
from matrix.kinds.drivers import http
from matrix.language.errors import Inconclusive
from matrix.language.loose import mapping
from matrix.language.queries import query
from matrix.language.values import BODY_LIMIT, as_text, parse_json, to_json
from matrix.wire.calls import Call

_LIMIT: Final = 1000
_LINK = re.compile(r"""(?i)<([^>]*)>(?:"[^"]*"|[^<"])*?;\s*rel\s*=\s*(?:["'][^"']*?\bnext\b|next\b)""")
_HEADERS: Final = ("next-page", "x-next-page", "x-next-cursor", "x-ms-continuation")
_FLAG = re.compile(r"has(more|next)(page|pages|items|results)?|more(results|items|available)|istruncated")
_POINTER = re.compile(r"(odata)?next(page)?(cursor|token|link|url|uri|marker|offset|key|batch)?|continuation(token)?")
_HOLDER = re.compile(r"meta(data)?|responsemetadata|links|pag(e|es|ing|ination|einfo|inatorinfo)|cursors?|info")
"""Where, besides its top, a page says that it has another."""
_ADVICE: Final = "give the request `pages: {cursor: PATH, param: NAME}`, or `pages: false` if the first page is meant"

_TOTAL = re.compile(r"x?(wp|pagination)?(totalpages?(count)?|lastpage)|x(pagination)?pagecount")
_TOTAL_BESIDE_A_NUMBER = re.compile(r"(nb|num|numberof)?pages|pages?count")
"""Alone, it may be about a book."""
_NUMBER = re.compile(r"x?(pagination)?(current)?page(number|num|no|index)?|number")
_DIGITS = re.compile(r"[0-9]{1,18}")
_NUMBERED_ADVICE: Final = (
    "give the request `pages: {cursor: PATH, param: NAME}` with the path of the page's own number, "
    "ask for a page that holds all, or say `pages: false` if the first page is meant"
)


class _Sign(NamedTuple):
    """Something in a reply that is about its next page."""

    name: str
    value: Any


def _bare(key: str) -> str:
    return re.sub(r"[^a-z]", "", key.lower())


def _has_a_list(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, dict) and any(map(_has_a_list, value.values())))


def _signs_in(value: Any, holder: bool, listed: bool) -> Iterator[_Sign]:
    """An item's own `next` is no sign. `listed` says that the reply has a list, without which `next` is none either."""
    if isinstance(value, list):
        for item in value:
            if holder and isinstance(item, dict) and item.get("rel", item.get("relation")) == "next":
                yield _Sign("next", item.get("href", item.get("url")))
            yield from _signs_in(item, False, listed)
    for key, item in value.items() if isinstance(value, dict) else ():
        name = _bare(key)
        if name == "hasnextpage" or (holder and _FLAG.fullmatch(name)):
            yield _Sign(key, bool(item) and item != "false")
        elif holder and _POINTER.fullmatch(name) and (listed or name != "next"):
            yield _Sign(key, item.get("href", item.get("link", item)) if isinstance(item, dict) else item)
        else:
            wraps = holder and isinstance(item, dict) and _has_a_list(item)
            yield from _signs_in(item, wraps or (holder and bool(_HOLDER.fullmatch(name))), listed)


def _signs(seen: Observation) -> list[_Sign]:
    headers, document = seen.value("headers"), seen.value("json")
    signs = [_Sign("Link", link) for link in _LINK.findall(headers.get("link", ""))]
    signs += [_Sign(name, headers[name]) for name in _HEADERS if name in headers]
    return signs + list(_signs_in(document, True, _has_a_list(document)) if isinstance(document, dict) else ())


def _holders(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        for key, item in value.items():
            if _HOLDER.fullmatch(_bare(key)) or _has_a_list(item):
                yield from _holders(item)


def _counts_more(call: Call, page: Observation, read: int) -> str | None:
    """The field that says that there are more pages than were read. Their numbers may start at 0 or at 1."""
    document, asked = page.value("json"), dict(parse_qsl(call.target.partition("?")[2])).get("page", "")
    for holder in (page.value("headers"), *_holders(document)) if _has_a_list(document) else ():
        numbers = {key: int(item) for key, item in holder.items() if _DIGITS.fullmatch(str(item))}
        own = [number for key, number in numbers.items() if _NUMBER.fullmatch(_bare(key))]
        if own and isinstance(holder.get("last"), bool):
            return None if holder["last"] else "last"
        at = own[0] if own else int(asked) if _DIGITS.fullmatch(asked) else 0
        for key, total in numbers.items():
            is_total = _TOTAL.fullmatch(_bare(key)) or (own and _TOTAL_BESIDE_A_NUMBER.fullmatch(_bare(key)))
            if is_total and total > max(read, at):
                return str(key)
    return None


def _with_parameter(call: Call, name: str, value: str) -> Call:
    path, _, pairs = call.target.partition("?")
    kept = [pair for pair in pairs.split("&") if pair and unquote_plus(pair.partition("=")[0]) != name]
    return replace(call, target=f"{path}?" + "&".join([*kept, f"{quote(name)}={quote(value, safe='')}"]))


def _with_variable(call: Call, name: str, value: Any) -> Call:
    if not call.content:
        variables = dict(parse_qsl(call.target.partition("?")[2])).get("variables", "")
        return _with_parameter(call, "variables", to_json({**mapping(parse_json(variables)), name: value}))
    if not isinstance(body := parse_json(call.content.decode()), dict):
        raise Inconclusive("it has a next page, and a batch is not repeated; send its query alone")
    body = {**body, "variables": {**mapping(body.get("variables")), name: value}}
    return replace(call, content=to_json(body).encode(errors="backslashreplace"))


def _is_own_number(path: str, value: Any) -> bool:
    """Whether a cursor is the number of the page that holds it, such as `$.page`, and not that of the next."""
    named = _NUMBER.fullmatch(_bare(re.split(r"[.\[]", path)[-1])) and not re.search(r"(?i)next|\[(-?\d|\*)", path)
    return bool(named and _DIGITS.fullmatch(str(value)))


def _next(call: Call, how: Mapping[str, str] | None, page: Observation, read: int) -> Call | None:
    signs = _signs(page)
    counted = None if signs else _counts_more(call, page, read)
    flags = [sign.value for sign in signs if isinstance(sign.value, bool)]
    if flags and not any(flags) and all(sign.name != "Link" for sign in signs):
        return None
    signs = [sign for sign in signs if sign.value]
    cursor = query(how["cursor"]).all(page.value("json")) if how else []
    onward: Any = cursor[-1] if cursor else None
    if how and _is_own_number(how["cursor"], onward):
        onward = int(onward) + 1 if counted or signs else None
    if how and onward not in (None, "", False):
        if call.asked:
            return _with_variable(call, how["param"], onward)
        return _with_parameter(call, how["param"], as_text(onward))
    for name, value in signs:
        if isinstance(value, str) and (name == "Link" or re.match(r"https?://|[/?]", value)):
            if (following := call.redirected(307, value)).origin != call.origin:
                raise Inconclusive(f"it has a next page on another origin, {following.origin}; {_ADVICE}")
            return following
    if signs:
        raise Inconclusive(f"its `{signs[0].name}` says that it has a next page, which cannot be followed; {_ADVICE}")
    if counted:
        raise Inconclusive(f"its `{counted}` says that it has a next page; {_NUMBERED_ADVICE}")
    return None


async def _read_on(call: Call, how: Mapping[str, str] | None, context: Context, seen: Observation) -> None:
    page, size, asked = seen, 0, {(call.target, call.content)}
    while following := _next(call, how, page, len(asked)):
        if following.effect != "read":
            raise Inconclusive("it has a next page, and only a read is repeated; say `pages: false` if one is enough")
        if (following.target, following.content) in asked:
            raise Inconclusive(f"its pages go round in a circle; {_ADVICE}")
        if len(asked) >= _LIMIT or size > BODY_LIMIT:
            raise Inconclusive(f"it has more than {_LIMIT:,} pages, or 32 MiB of them; narrow it with a query")
        call, page = following, Observation()
        asked.add((call.target, call.content))
        try:
            reply = await http.fetch(call, context, page)
        finally:
            seen.absorb(page, f"page {len(asked)}")
        if not reply.ok or page.named["body"].partial:
            raise Inconclusive(
                f"page {len(asked)} answered {reply.status}"
                if not reply.ok
                else f"page {len(asked)}: {page.named['body'].partial}"
            )
        if error := first_error(page):
            raise Inconclusive(f"page {len(asked)} has a GraphQL error: {error}")
        size += len(reply.body)
        seen.pages.append(page)


async def follow(request: Mapping[str, Any], call: Call, context: Context, seen: Observation) -> None:
    """Add the further pages of the reply in `seen`, or the reason why they could not all be read."""
    target = context.definition("targets", request["target"]) if "target" in request else {}
    how = request["pages"] if "pages" in request else context.scope.render(target.get("pages"))
    if how is not False and 200 <= seen.value("status") < 300:
        try:
            await _read_on(call, how, context, seen)
        except Inconclusive as problem:
            seen.pages_unread = f"the reply is not whole: {problem}"
