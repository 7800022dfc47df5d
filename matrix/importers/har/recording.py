"""Reading a HAR file into exchanges."""

import base64
import re
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Final, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from msgspec import Struct, field

from matrix.importers.draft import Source
from matrix.language import files
from matrix.language.errors import UsageError
from matrix.language.loose import is_unwieldy, listed, mapping, words
from matrix.language.values import MISSING, as_text, parse_json
from matrix.wire.bodies import parts_of

Pairs = list[tuple[str, str]]
FORM: Final = "application/x-www-form-urlencoded"
_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")


class Upload(NamedTuple):
    field: str
    filename: str
    type: str
    content: str


class Body(Struct):
    type: str = ""
    text: str = ""
    json: Any = MISSING
    form: Pairs | None = None
    uploads: list[Upload] | None = None
    """Not None for any multipart body."""
    lost: bool = False
    """Some of it is not in the recording, is not text, or cannot be written in a step."""


class Exchange(Struct, eq=False, dict=True):
    number: int
    """Its position in the file."""
    method: str
    origin: str
    login: str
    """The `user:password` of its URL."""
    path: str
    query: str
    headers: Pairs
    body: Body
    status: int
    reply_headers: Pairs
    reply_type: str
    reply: str
    kind: str
    """What the browser says that it fetched: document, xhr, image…"""
    started: float | None
    listed_cookies: Pairs = field(default_factory=list)

    @property
    def writes(self) -> bool:
        return self.method not in ("GET", "HEAD", "OPTIONS")

    @property
    def route(self) -> str:
        return f"{self.method} {self.path}"

    @cached_property
    def parameters(self) -> Pairs:
        return parse_qsl(self.query, keep_blank_values=True)

    @cached_property
    def reply_json(self) -> Any:
        return parse_json(self.reply)

    @cached_property
    def cookies(self) -> Pairs:
        pairs = (pair.strip().partition("=") for line in _all(self.headers, "cookie") for pair in line.split(";"))
        return [(name, value) for name, _, value in pairs if name] or self.listed_cookies

    @cached_property
    def cookies_set(self) -> Pairs:
        lines = (line for value in _all(self.reply_headers, "set-cookie") for line in value.split("\n"))
        pairs = (line.partition(";")[0].strip().partition("=") for line in lines)
        return [(name, value) for name, _, value in pairs if value.strip('"')]

    @property
    def location(self) -> str:
        return header(self.reply_headers, "location")


def _all(headers: Pairs, name: str) -> list[str]:
    return [value for key, value in headers if key.lower() == name]


def header(headers: Pairs, name: str) -> str:
    return next(iter(_all(headers, name)), "")


def origin_of(url: str) -> str:
    """Empty for a URL that is not HTTP."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        return ""
    if parts.scheme not in ("http", "https") or not re.fullmatch(r"[\w.:-]+", host):
        return ""
    host = f"[{host}]" if ":" in host else host
    usual = port in (None, 443 if parts.scheme == "https" else 80)
    return f"{parts.scheme}://{host}" if usual else f"{parts.scheme}://{host}:{port}"


def _text(value: Any) -> str:
    return "" if value is None else as_text(value).encode(errors="replace").decode()


def _pairs(items: Any) -> Pairs:
    return [(_text(item.get("name")), _text(item.get("value"))) for item in listed(items) if isinstance(item, dict)]


def _headers(message: dict[str, Any]) -> Pairs:
    """Without the pseudo-headers of HTTP/2."""
    given = message.get("headers")
    if given is not None and not (isinstance(given, list) and all("name" in mapping(one) for one in given)):
        raise ValueError("its `headers` must be a list of objects with a `name` and a `value`")
    headers = [(name.strip(), value.strip()) for name, value in _pairs(given) if not name.startswith(":")]
    if not all(_TOKEN.fullmatch(name) for name, _ in headers):
        raise ValueError("the `name` of one of its `headers` is not a valid name")
    return headers


def _content(holder: dict[str, Any], folder: Path) -> str:
    """Playwright may keep it in a file beside the recording, named by its digest."""
    name, text = words(holder.get("_file")), _text(holder.get("text"))
    if not text and re.fullmatch(r"[0-9a-f]{40}(\.\w{1,10})?", name) and (folder / name).is_file():
        return files.read_bytes(folder / name).decode(errors="replace")
    if holder.get("encoding") == "base64":
        with suppress(ValueError):
            return base64.b64decode(text).decode(errors="replace")
    return text


def _multipart(body: Body) -> None:
    body.form, body.uploads = [], []
    for part in parts_of(body.type, body.text.encode()):
        name, content = _text(part.field), part.content.decode(errors="replace")
        if part.filename:
            body.uploads.append(Upload(name, _text(part.filename), _text(part.type), content))
            body.lost |= not content
        elif part.filename is None:  # and not a file field that was left empty
            body.form.append((name, content))
    body.lost |= not (body.form or body.uploads) or len({one.field for one in body.uploads}) < len(body.uploads)


def _body(request: dict[str, Any], headers: Pairs, folder: Path) -> Body:
    given = mapping(request.get("postData"))
    body = Body(header(headers, "content-type") or words(given.get("mimeType")), _content(given, folder))
    kind, listed_fields = body.type.lower(), _pairs(given.get("params"))
    if kind.startswith("multipart/form-data") and body.text:
        _multipart(body)
    elif body.text and (document := parse_json(body.text)) is not MISSING and isinstance(document, dict | list):
        body.json, body.lost = (MISSING, True) if is_unwieldy(document) else (document, False)
    elif kind.startswith(FORM) and body.text:
        body.form = parse_qsl(body.text, keep_blank_values=True)
        body.lost = any("\ufffd" in name + value for name, value in body.form)
    elif listed_fields and not body.text:
        body.form, body.uploads = listed_fields, [] if kind.startswith("multipart/") else None
        body.lost = any(mapping(one).get("fileName") for one in listed(given.get("params")))
    elif not body.text:
        body.lost = bool(re.fullmatch(r"[1-9]\d*", header(headers, "content-length")))
    body.lost |= bool(re.search("[\0\ufffd]", body.text))
    return body


def _exchange(number: int, entry: Any, folder: Path) -> Exchange:
    request, response = (mapping(mapping(entry).get(key)) for key in ("request", "response"))
    method, url, status = (
        words(request.get("method")).upper(),
        _text(request.get("url")).strip(),
        response.get("status"),
    )
    if not _TOKEN.fullmatch(method) or not re.match(r"[A-Za-z][\w+.-]*:", url):
        raise ValueError("its `request` needs a `method` and a whole `url`")
    if not re.fullmatch(r"-?[0-9]{1,3}", words(status) or "0"):
        raise ValueError("its `status` is not a number")
    origin, headers, content = origin_of(url), _headers(request), mapping(response.get("content"))
    parts, reply_headers, started = urlsplit(url if origin else ""), _headers(response), None
    with suppress(ValueError, OverflowError):
        started = datetime.fromisoformat(words(entry.get("startedDateTime"))).timestamp()
    if not header(reply_headers, "location") and words(response.get("redirectURL")):
        reply_headers.append(("Location", _text(response["redirectURL"])))
    if not header(reply_headers, "set-cookie"):
        reply_headers += [("Set-Cookie", f"{name}={value}") for name, value in _pairs(response.get("cookies"))]
    reply_type = (header(reply_headers, "content-type") or words(content.get("mimeType"))).lower()
    return Exchange(
        number=number,
        method=method,
        origin=origin,
        login=unquote(parts.netloc.rpartition("@")[0]),
        path=re.sub(r"(?i);jsessionid=[^/]*", "", parts.path) or "/",
        query=parts.query,
        headers=headers,
        body=_body(request, headers, folder),
        status=int(words(status) or 0),
        reply_headers=reply_headers,
        reply_type=reply_type,
        reply="" if re.match("image|font|video|audio", reply_type) else _content(content, folder),
        kind=words(entry.get("_resourceType")).lower(),
        started=started,
        listed_cookies=_pairs(request.get("cookies")),
    )


def exchanges_of(source: Source) -> list[Exchange] | None:
    """In the order in which they began, or None if this is no recording."""
    named = source.path.suffix.lower() == ".har"
    if source.json is MISSING and (named or re.match(r'\s*\{\s*"log"\s*:', source.text)):
        raise source.json_error(source.text)
    entries = mapping(mapping(source.json).get("log")).get("entries")
    if not isinstance(entries, list):
        if named:
            raise UsageError(f"{source.path} is not a recording: it has no list `log.entries`")
        return None
    exchanges = []
    for number, entry in enumerate(entries, 1):
        try:
            exchanges.append(_exchange(number, entry, source.path.parent))
        except ValueError as problem:
            raise UsageError(f"{source.path}: entry {number} of `log.entries`: {problem}") from None
    if all(one.started is not None for one in exchanges):
        exchanges.sort(key=lambda one: one.started or 0)
    return exchanges
