"""Going from page to page as a browser without scripts does: by redirects, and by filling in forms."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Final
from urllib.parse import urlencode, urljoin

from msgspec.structs import replace

from matrix.expect.observation import Observation
from matrix.kinds.context import Context, Identity
from matrix.kinds.drivers import http
from matrix.language.errors import Inconclusive
from matrix.language.forms import Control, Form, Page, read_page
from matrix.language.types import ANONYMOUS
from matrix.secrets.names import PASSWORD
from matrix.wire.client import REDIRECTS, Reply
from matrix.wire.cookies import Cookie
from matrix.wire.origins import Origin, split_url

_LIMIT: Final = 40
_QUOTED: Final = 400
_ACCEPT: Final = {"Accept": "text/html,*/*;q=0.8"}


def _target_at(origin: Origin, context: Context) -> str | None:
    for name, target in context.resources.plan.definitions["targets"].items():
        with suppress(Inconclusive):  # its URL differs from row to row
            if split_url(context.scope.render(target["url"]))[0] == origin:
                return name
    return None


def _is_a_password(control: Control) -> bool:
    """A page may let a password be seen as it is typed."""
    return control.kind == "text" and bool(PASSWORD.search(control.name))


class Browser:
    """Every reply is added to `seen`, to be searched. After `rest`, the last is the one that expectations read."""

    def __init__(self, context: Context, seen: Observation, target: str | None = None) -> None:
        """Only `target` gets its own credentials. Of any other, just such settings as `ca` are used."""
        self._context, self._seen, self._target = context, seen, target
        self._hops = 0
        self.home: Origin | None = None
        """Where it began."""
        self.last, self.reply, self.address = Observation(), Reply(), ""
        self.cookies: list[Cookie] = []
        self.stops_at: Callable[[str], bool] = lambda url: False
        self.arrived: str | None = None
        """The address that it was sent to and that `stops_at` kept it from fetching."""

    @property
    def is_away(self) -> bool:
        return split_url(self.address)[0] != self.home

    async def send(self, request: Mapping[str, Any]) -> Reply:
        """One request, with no redirect followed."""
        context, target = self._context, self._target
        if "url" in request and (not target or (self.home and split_url(request["url"])[0] != self.home)):
            target = _target_at(split_url(request["url"])[0], context) or target
            if not context.identity.name:
                context = replace(context, identity=Identity(ANONYMOUS, context.jar))
        call = http.prepare({**request, "target": target} if target else request, context)
        self._hops += 1
        if self._hops > _LIMIT:
            raise Inconclusive(f"there were more than {_LIMIT} pages and redirects")
        self._seen.absorb(self.last)
        self.last, self.address, self.home = Observation(), call.url, self.home or call.origin
        try:
            self.reply = await http.fetch(call, context, self.last)
        finally:
            self._seen.waited += self.last.waited
        self.cookies += self.reply.cookies
        return self.reply

    async def go(self, request: Mapping[str, Any], submits: bool = False) -> None:
        while not ("url" in request and self.stops_at(request["url"])):
            reply = await self.send({**request, "headers": {**_ACCEPT, **request.get("headers", {})}})
            if submits or not self._seen.sent:
                seen, last, submits = self._seen, self.last, False
                seen.sent, seen.summary, seen.reproduce = last.sent, last.summary, last.reproduce
            if reply.status not in REDIRECTS or "location" not in reply.headers:
                return
            kept = request.keys() & ({"form", "files", "headers"} if reply.status in (307, 308) else ())
            try:
                request = {
                    **{key: request[key] for key in kept},
                    "url": urljoin(self.address, reply.headers["location"]),
                }
            except ValueError:
                raise Inconclusive("the reply redirects to something that is not a URL") from None
        self.arrived = request["url"]

    def page(self) -> Page:
        try:
            return read_page(self.reply.text, self.address)
        except ValueError:
            raise Inconclusive("the page's `base` is not a URL") from None

    async def submit(self, form: Form, fields: Mapping[str, Any], hidden_too: bool) -> None:
        try:
            sent = form.submission(fields, hidden_too)
        except ValueError:
            raise Inconclusive("the form's `action` is not a URL") from None
        for name in (one.name for one in form.controls if one.kind == "password" or _is_a_password(one)):
            for value in sent.values.get(name, ()):
                self._context.resources.vault.mask(value, sent=True)
                if value and sent.method == "GET":
                    why = f"the form would send `{name}` in its URL, so it was not submitted"
                    raise Inconclusive(f"{why}; if a script sends it, make that request in an `http` step")
        if sent.method == "GET" or self.stops_at(sent.url):
            query = urlencode(sent.values, doseq=True, errors="replace")
            return await self.go({"url": f"{sent.url.partition('#')[0].partition('?')[0]}?{query}"}, submits=True)
        origin = split_url(self.address)[0]
        headers = {"Origin": str(origin), "Referer": self.address if split_url(sent.url)[0] == origin else f"{origin}/"}
        request = {"url": sent.url, "form": sent.values, "headers": headers}
        await self.go({**request, "files": {}} if sent.multipart else request, submits=True)

    def describe(self, page: Page) -> str:
        """The last page, for one who has to find out what to add."""
        said = self._context.resources.vault.excerpt(page.text, _QUOTED)
        forms = "; and ".join(f"a form with {form}" for form in page.forms[:5]) or "no form"
        return f'{self.address.partition("?")[0]} answered {self.reply.status}, says "{said}", and has {forms}'

    def rest(self) -> None:
        self._seen.channels += self.last.channels
        self._seen.named |= self.last.named
        self._seen.offer("cookies", "the cookies", lambda: self.cookies, None)


def best(forms: list[Form], fields: Mapping[str, Any], hidden_too: bool) -> Form | None:
    """The form that has most of the fields, and of those the one with fewest others, as a sign-in beside a sign-up."""

    def fit(form: Form) -> tuple[int, int, int]:
        typed = {one.name for one in form.controls if one.kind in ("text", "password")}
        return len(form.taken(fields, hidden_too)), len(form.taken(fields, False)), -len(typed - fields.keys())

    return max(forms, key=fit, default=None)
