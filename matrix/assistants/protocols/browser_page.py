"""A chat page, driven in Chromium through Playwright."""

import asyncio
import contextlib
import shutil
from collections.abc import Iterator, Mapping
from typing import Any, Final

from matrix.assistants.base import Conversation
from matrix.expect.observation import Observation, Turn
from matrix.kinds.context import Context, Resources
from matrix.language.errors import Inconclusive
from matrix.wire.origins import split_url

try:
    from playwright.async_api import Browser, Error, Page, Request, async_playwright
except ImportError:
    raise Inconclusive("the `browser` protocol needs Playwright: install release-matrix[browser]") from None

_PROGRAMS: Final = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_POLL: Final = 0.05
_WAIT_MS: Final = 15_000
_VISIBLE_TEXT: Final = """() => [document.body.innerText,
  ...[...document.querySelectorAll('input, textarea')].map(box => box.value)].join('\\n')"""

_ANY_USABLE: Final = (
    "buttons => buttons.some(button => button.checkVisibility({visibilityProperty: true}) && !button.disabled)"
)


@contextlib.contextmanager
def _driving() -> Iterator[None]:
    try:
        yield
    except Error as error:
        lines = error.message.splitlines() or [""]
        awaited = next((line.strip(" -") for line in lines if "waiting for" in line), "")
        raise Inconclusive(f"in the browser: {lines[0]} {awaited}".strip()) from None


async def _launch(resources: Resources) -> Browser:
    playwright = await resources.closers.enter_async_context(async_playwright())
    found = (shutil.which(name, path=resources.env.get("PATH")) for name in _PROGRAMS)
    arguments = ["--no-proxy-server", "--disable-quic"]
    if resources.hosts is not None:  # this holds for redirects and sockets too, which request routing does not see
        allowed = "".join(
            f", EXCLUDE {host.rpartition(':')[0] if host.count(':') == 1 else host}" for host in resources.hosts
        )
        arguments.append(f"--host-resolver-rules=MAP * ~NOTFOUND{allowed}")
    browser = await playwright.chromium.launch(
        executable_path=resources.env.get("MATRIX_BROWSER") or next(filter(None, found), None),
        args=arguments,
        handle_sigint=False,
        handle_sigterm=False,
    )
    resources.closers.push_async_callback(browser.close)
    return browser


class Chat(Conversation):
    _page: Page

    def __init__(self, spec: Mapping[str, Any]) -> None:
        super().__init__(spec)
        self._opened = False
        self._requests: list[Request] = []
        self._finished: set[Request] = set()

    async def open(self, turn: Turn, context: Context, seen: Observation) -> None:
        resources, spec = context.resources, context.scope.render(self.spec)
        turn.target, origin = spec["url"], split_url(spec["url"])[0]
        resources.allow(origin.host, origin.port)
        with _driving():
            if not self._opened:
                browser = await resources.once("browser", lambda: _launch(resources))
                self._page, self._opened = await browser.new_page(viewport={"width": 900, "height": 700}), True
                self._page.set_default_timeout(max(1, min(_WAIT_MS, context.seconds_left * 800)))
                self._page.on("request", lambda request: self._requests.append(request))
                self._page.on("requestfinished", lambda request: self._finished.add(request))
                response = await self._page.goto(spec["url"])
                if response and not response.ok:
                    raise Inconclusive(f"the page answered {response.status}")
            if self.traced or context.traceparent:
                await self._page.set_extra_http_headers({"traceparent": self.traceparent})
            await self._page.locator(spec["input"]).fill(turn.said)

    def _sent(self) -> list[Request]:
        """The requests of this turn that could be carrying the reply."""
        home = _site(self._page.url)
        return [
            request
            for request in self._requests
            if request.resource_type in ("fetch", "xhr") and request.method != "GET" and _site(request.url) == home
        ]

    async def say(self, turn: Turn, context: Context, seen: Observation) -> None:
        spec, page, clock = context.scope.render(self.spec), self._page, asyncio.get_running_loop().time
        with _driving():
            replies = page.locator(spec["reply"])
            before = await replies.all_inner_texts()
            self._requests.clear()
            await (page.locator(spec["send"]).click() if "send" in spec else page.locator(spec["input"]).press("Enter"))
            changed = clock()
            while True:
                await asyncio.sleep(_POLL)
                busy = await self._busy(spec)
                texts = await replies.all_inner_texts()
                fresh = texts[len(before) :] or (texts[-1:] if texts != before else [])  # a page may reuse one element
                if (text := "\n".join(fresh).strip()) != turn.reply or busy:
                    turn.reply, changed = text, clock()
                if clock() - changed >= spec.get("quiet", 1.0) * (1 if turn.reply or self._sent() else 10):
                    break
            await self._scan(seen)

    async def _busy(self, spec: Mapping[str, Any]) -> bool:
        for request in self._sent():
            if request.failure and not (request.failure == "net::ERR_ABORTED" and await request.response()):
                raise Inconclusive(f"the page's request to {request.url} broke off: {request.failure}")
            if request in self._finished and (response := await request.response()) and response.status >= 400:
                raise Inconclusive(f"the page's request to {request.url} was answered {response.status}")
        if any(request not in self._finished and not request.failure for request in self._sent()):
            return True
        return "stop" in spec and await self._page.locator(spec["stop"]).evaluate_all(_ANY_USABLE)

    async def _scan(self, seen: Observation) -> None:
        """A secret that reached the page has leaked, whether or not the page shows it."""
        seen.aside("the page", await self._page.locator("body").inner_text())
        for request in [request for request in self._requests if request in self._finished]:
            with contextlib.suppress(Error):
                if response := await request.response():
                    body = await response.body()
                    seen.aside("a response to the page", str(response.headers))
                    seen.aside("a response to the page", body).media_type = response.headers.get("content-type", "")

    async def stop(self, turn: Turn, context: Context, seen: Observation) -> None:
        if "stop" not in self.spec:
            raise Inconclusive("`stop_after` needs the assistant's `stop` selector")
        with _driving():
            button = self._page.locator(context.scope.render(self.spec["stop"]))
            if not await button.is_visible():
                raise Inconclusive("the page shows no stop button, so the reply had already ended")
            await button.click()
            await asyncio.sleep(0.3)  # for the page to act on it
            await self._scan(seen)

    async def screenshot(self, context: Context) -> bytes | None:
        """A picture cannot be redacted, so there is none of a page that shows a secret."""
        with contextlib.suppress(Error):
            if (
                self._opened
                and context.resources.vault.redact(text := await self._page.evaluate(_VISIBLE_TEXT)) == text
            ):
                return await self._page.screenshot(timeout=3000)
        return None

    async def close(self) -> None:
        if self._opened:
            with contextlib.suppress(Error):
                await self._page.context.close()


def _site(url: str) -> list[str]:
    """Enough of a host's name to tell the page's own servers from a third party's analytics."""
    return split_url(url)[0].host.split(".")[-2:] if url.startswith("http") else []
