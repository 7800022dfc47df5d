"""Reading all the pages of a reply, and saying where that could not be shown."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Final
from urllib.parse import parse_qsl, quote, unquote_plus

from msgspec.structs import replace

from matrix.expect import lists
from matrix.expect.absence import merged
from matrix.expect.graphql import first_error
from matrix.expect.observation import NotJson, Observation
from matrix.kinds.context import Context
from matrix.kinds.drivers import http
from matrix.language.errors import Inconclusive
from matrix.language.loose import mapping
from matrix.language.queries import query
from matrix.language.values import BODY_LIMIT, as_text, parse_json, to_json
from matrix.wire.calls import Call

_LIMIT: Final = 1000
_FIRST_IS_MEANT: Final = "or `pages: false` if the first page is meant"
_ADVICE: Final = f"give the request `pages: {{cursor: PATH, param: NAME}}`, {_FIRST_IS_MEANT}"
_NUMBERED_ADVICE: Final = f"give the request `pages: {{offset: PARAM}}` or `{{page: PARAM}}`, {_FIRST_IS_MEANT}"


def _parameters(call: Call) -> dict[str, str]:
    return dict(parse_qsl(call.target.partition("?")[2]))


def _variables(call: Call) -> dict[str, Any]:
    if body := mapping(parse_json(call.content.decode(errors="replace"))):
        return mapping(body.get("variables"))
    return mapping(parse_json(_parameters(call).get("variables", "")))


def _with_parameter(call: Call, name: str, value: str) -> Call:
    path, _, pairs = call.target.partition("?")
    kept = [pair for pair in pairs.split("&") if pair and unquote_plus(pair.partition("=")[0]) != name]
    return replace(call, target=f"{path}?" + "&".join([*kept, f"{quote(name)}={quote(value, safe='')}"]))


def _with(call: Call, name: str, value: Any) -> Call:
    """The same call with another value of a query parameter, or of a GraphQL variable."""
    if not call.asked:
        return _with_parameter(call, name, as_text(value))
    variables, body = {**_variables(call), name: value}, parse_json(call.content.decode(errors="replace"))
    if isinstance(body, list):
        raise Inconclusive("it has a next page, and a batch is not repeated; send its query alone")
    if not isinstance(body, dict):
        return _with_parameter(call, "variables", to_json(variables))
    return replace(call, content=to_json({**body, "variables": variables}).encode(errors="backslashreplace"))


def _is_own_number(path: str, value: Any) -> bool:
    """Whether a cursor is the number of the page that holds it, such as `$.page`, and not that of the next."""
    named = lists.NUMBER.fullmatch(lists.bare(re.split(r"[.\[]", path)[-1]))
    return bool(named and not re.search(r"(?i)next|\[(-?\d|\*)", path)) and lists.whole_number(value) is not None


def _signs(page: Observation) -> list[lists.Sign]:
    return lists.signs(page.value("headers"), page.value("json"), page.value("body"))


def _is_a_link(sign: lists.Sign) -> bool:
    return isinstance(sign.value, str) and bool(sign.name == "Link" or re.match(r"https?://|[/?]", sign.value))


def _next(call: Call, how: Mapping[str, str] | None, page: Observation, read: int) -> Call | None:
    signs, at = _signs(page), max(read, lists.whole_number(_parameters(call).get("page")) or 0)
    counted = None if signs else lists.counts_more_pages(page.value("headers"), page.value("json"), at)
    flags = [sign.value for sign in signs if isinstance(sign.value, bool)]
    if flags and not any(flags) and all(sign.name != "Link" for sign in signs):
        return None
    signs = [sign for sign in signs if sign.value]
    cursor = query(how["cursor"]).all(page.value("json")) if how else []
    onward: Any = cursor[-1] if cursor else None
    if how and _is_own_number(how["cursor"], onward):
        onward = int(onward) + 1 if counted or signs else None
    if how and onward not in (None, "", False):
        return _with(call, how["param"], onward)
    for link in filter(_is_a_link, signs):
        if (following := call.redirected(307, link.value)).origin != call.origin:
            raise Inconclusive(f"it has a next page on another origin, {following.origin}; {_ADVICE}")
        return following
    if signs:
        raise Inconclusive(f"its `{signs[0].name}` says that it has a next page, which cannot be followed; {_ADVICE}")
    if counted:
        raise Inconclusive(f"its `{counted}` says that it has a next page; {_NUMBERED_ADVICE}")
    return None


def _items(page: Observation) -> dict[str, list[Any]]:
    """A page that is not JSON is one item."""
    if isinstance(document := page.value("json"), NotJson):
        return {"": [document.text] if document.text.strip() else []}
    return lists.outer(document)


class _Pages:
    """Adds the further pages of the reply in `seen`."""

    def __init__(self, call: Call, context: Context, seen: Observation) -> None:
        self._call, self._context, self._seen = call, context, seen
        self._asked, self._size = {(call.target, call.content)}, 0
        self._known: set[tuple[str, str]] = set()

    async def _fetch(self, call: Call, may_be_missing: bool = False) -> Observation | None:
        if call.effect != "read":
            raise Inconclusive("it has a next page, and only a read is repeated; say `pages: false` if one is enough")
        if (call.target, call.content) in self._asked:
            raise Inconclusive(f"its pages go round in a circle; {_ADVICE}")
        if len(self._seen.pages) + 1 >= _LIMIT + may_be_missing or self._size > BODY_LIMIT:
            raise Inconclusive(f"it has more than {_LIMIT:,} pages, or 32 MiB of them; narrow it with a query")
        self._asked.add((call.target, call.content))
        page, name = Observation(), f"page {len(self._asked)}"
        try:
            reply = await http.fetch(call, self._context, page)
        finally:
            self._seen.absorb(page, name)
        if may_be_missing and reply.status == 404:
            return None
        if not reply.ok:
            raise Inconclusive(f"{name} answered {reply.status}")
        if why := page.named["body"].partial:
            raise Inconclusive(f"{name}: {why}")
        if error := first_error(page):
            raise Inconclusive(f"{name} has a GraphQL error: {error}")
        self._size += len(reply.body)
        return page

    async def by_signs(self, how: Mapping[str, str] | None) -> None:
        call, page = self._call, self._seen
        while following := _next(call, how, page, len(self._asked)):
            fetched = await self._fetch(following)
            assert fetched
            call, page = following, fetched
            self._seen.pages.append(page)

    def _take(self, page: Observation) -> int:
        """How far a page moves an offset: not at all if it brings nothing new.

        Of several lists any may be the paged one, so the shortest counts, and what is then read twice is dropped.
        """
        found, lengths = _items(page), []
        for where, items in found.items():
            texts = [(where, to_json(item)) for item in items]
            if new := [item for item, text in zip(items, texts, strict=True) if text not in self._known]:
                lengths.append(len(items))
            if len(found) > 1:
                items[:] = new
            self._known.update(texts)
        return min(lengths, default=0)

    async def by_number(self, name: str, counts_items: bool) -> None:
        seen, call = self._seen, self._call
        own = lists.whole_number((_variables(call) if call.asked else _parameters(call)).get(name))
        if own is None and not counts_items:
            own = lists.own_number(seen.value("headers"), seen.value("json"))
        at, step = int(not counts_items) if own is None else own, self._take(seen)
        if step and counts_items and isinstance(seen.value("json"), NotJson):
            raise Inconclusive(f"it is not JSON, so its items cannot be counted for `{name}`")
        while step:
            at += step if counts_items else 1
            if not (page := await self._fetch(_with(call, name, at), may_be_missing=True)):
                break
            has_items = any(_items(page).values())
            repeats = has_items and not seen.pages and _items(page) == _items(seen)
            if step := self._take(page):
                seen.pages.append(page)
            elif repeats and (_unended(seen, None) or any(sign.value for sign in _signs(seen))):
                raise Inconclusive(f"`{name}={at}` gave the first page again; check `pages`, {_FIRST_IS_MEANT}")
        if own is None and not counts_items and self._known:  # were the first page 0, this one would be missed
            page = await self._fetch(_with(call, name, 1), may_be_missing=True)
            if page and self._take(page):
                seen.pages.insert(0, page)


def _unended(seen: Observation, paths: Sequence[str] | None) -> list[lists.Unended]:
    document = merged([page.value("json") for page in (seen, *seen.pages)])
    return lists.unended(seen.value("headers"), document, paths)


async def follow(
    request: Mapping[str, Any],
    call: Call,
    context: Context,
    seen: Observation,
    paths: Sequence[str] | None = None,
    sweeping: bool = False,
) -> None:
    """Add the further pages of the reply in `seen`, or why they were not all read, or why there may be more.

    `paths` are all that is read of the reply, if that is not the whole.
    """
    target = context.definition("targets", request["target"]) if "target" in request else {}
    how = request["pages"] if "pages" in request else context.scope.render(target.get("pages"))
    if how is False or not 200 <= seen.value("status") < 300:
        return
    if how and how.get("described") and any(map(_is_a_link, _signs(seen))):  # the reply knows better
        how = None
    numbered = how and "cursor" not in how
    if numbered and (call.effect != "read" or ("pages" not in request and isinstance(seen.value("json"), NotJson))):
        how = numbered = None
    try:
        if numbered:
            return await _Pages(call, context, seen).by_number(how.get("offset") or how["page"], "offset" in how)
        await _Pages(call, context, seen).by_signs(how)
        unended = _unended(seen, paths)
    except Inconclusive as problem:
        seen.pages_unread = f"the reply is not whole: {problem}"
        return
    if short := next((one for one in unended if one.counted_by), None):
        why = f"its `{short.counted_by}` counts more than the {short.items} items of `{short.where}`"
        if sweeping:
            seen.may_go_on = f"{why}; {_NUMBERED_ADVICE}"
        else:
            seen.pages_unread = f"the reply is not whole: {why}; {_NUMBERED_ADVICE}"
    elif unended and not how and not seen.pages:
        why = f"`{unended[0].where}` has {lists.LONG} or more items and does not say that it ended, so it may go on"
        seen.may_go_on = f"{why}; say how in `pages`, or give `pages: false` if that is all"
