"""Which of a recording's exchanges are the app's own calls."""

import re
from collections import Counter
from typing import Final

from matrix.importers.draft import Source
from matrix.importers.har.recording import Exchange, header, origin_of
from matrix.language.errors import UsageError
from matrix.language.names import is_static

_STATIC_KINDS: Final = ("image", "font", "stylesheet", "script", "media", "manifest", "texttrack")


def why_left_out(exchange: Exchange) -> str | None:
    """For an exchange of any origin."""
    streams = exchange.status == 101 or exchange.kind in ("websocket", "eventsource")
    if streams or exchange.reply_type.startswith("text/event-stream"):
        return "streams and WebSockets"
    if not exchange.origin:
        return "not HTTP"
    if exchange.method == "OPTIONS" and header(exchange.headers, "access-control-request-method"):
        return "CORS preflights"
    static = exchange.kind in _STATIC_KINDS or is_static(exchange.path, exchange.reply_type)
    if static and not exchange.writes:
        return "images, scripts, styles and fonts"
    if exchange.status < 200:
        return "never answered"
    return "refused or failed" if exchange.status >= 400 else None


def _site(origin: str) -> str:
    host = re.sub(r"^\w+://|:\d+$", "", origin)
    return host if re.fullmatch(r"[\d.]+|\[.*", host) else ".".join(host.split(".")[-2:])


def own_origin(exchanges: list[Exchange], source: Source) -> str:
    """The busiest on the site of the first page."""
    calls = [one for one in exchanges if not why_left_out(one)]
    counts, options = Counter(one.origin for one in calls), source.options
    if not counts:
        raise UsageError(f"{source.path} has no call that succeeded, among {len(exchanges)} entries")
    if options.origin and origin_of(options.origin) not in counts:
        raise UsageError(f"--origin: the recording has calls only to {', '.join(counts)}")
    if (chosen := origin_of(options.origin or options.url or "")) in counts:
        return chosen
    page = next((one for one in calls if one.reply_type.startswith("text/html")), None)
    home = page.origin if page else origin_of(header(calls[0].headers, "referer"))
    near = [origin for origin in counts if _site(origin) == _site(home)]
    return max(near or counts, key=lambda origin: counts[origin])
