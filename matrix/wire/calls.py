"""From a request in the matrix file to a Call: where it goes, its path as written, its headers and its body."""

import base64
import hmac
import re
import ssl
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, Final, NamedTuple
from urllib.parse import parse_qsl, quote, urlencode, urljoin

import certifi
import httpx
from msgspec import Struct
from msgspec.structs import replace

from matrix import __version__
from matrix.expect.observation import Effect, Word
from matrix.language import graphql
from matrix.language.errors import Inconclusive
from matrix.language.values import as_text, to_strict_json
from matrix.wire import bodies
from matrix.wire.origins import Login, Origin, authority, split_url

DEFAULT_TIMEOUT: Final = 30.0
DEFAULT_HEADERS: Final[dict[str, tuple[str, str | None]]] = {
    "user-agent": ("User-Agent", f"matrix/{__version__}"),
    "accept": ("Accept", "*/*"),
    "accept-encoding": ("Accept-Encoding", "gzip, deflate"),
}
READING: Final = ("GET", "HEAD", "OPTIONS")
OVERRIDE = re.compile(r"(?i)x-(http-)?method(-override)?|_method")
_PRINTABLE: Final = "".join(chr(code) for code in range(0x21, 0x7F) if chr(code) != "#")


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode(errors="replace")).decode()


class Proxy(NamedTuple):
    origin: Origin
    login: Login | None


class ConnectTo(NamedTuple):
    """Connections for the host of `origin` go to another address."""

    origin: Origin
    host: str
    port: int


class Call(Struct):
    method: str
    origin: Origin
    target: str
    headers: dict[str, tuple[str, str | None]]
    """By lower-case name. A value of None means that the header is not sent."""
    content: bytes = b""
    timeout: float = DEFAULT_TIMEOUT
    follow_redirects: bool = False
    trust: tuple[Path | None, Path | None, Path | None] = (None, None, None)
    """The authorities, the client certificate and its key."""
    proxy: Proxy | None = None
    login: tuple[str, str] | None = None
    uploads: tuple[str, ...] = ()
    connect_to: ConnectTo | None = None
    spacing: float = 0.0
    """The least time between two requests to its target."""
    jar_cookies: str = ""
    """The `Cookie` header that a jar gave it when it was sent."""
    upgrade: Callable[[Any], None] | None = None
    """Takes over the connection, as httpcore2's network stream, if the answer is 101."""
    glance: float = 0.0
    """If the reply is a stream, only so many seconds of it are read."""
    effect: Effect = "write"
    marked_writes: bool = False
    """Its step or row says that it writes, whatever it looks like."""
    asked: graphql.Asked | None = None
    """If it is GraphQL."""

    @property
    def diverted(self) -> tuple[str, int] | None:
        """Where `connect_to` sends it. So that a redirect to HTTPS does not reach the old host, other ports go too."""
        to = self.connect_to
        if to is None or to.origin.ascii_host != self.origin.ascii_host:
            return None
        return to.host, to.port if self.origin.port == to.origin.port else self.origin.port

    @property
    def forwarded(self) -> bool:
        """Whether a proxy reads the request, and so may answer it itself."""
        return self.proxy is not None and self.origin.scheme == "http"

    @property
    def address(self) -> tuple[str, int]:
        return self.diverted or (self.origin.host, self.origin.port)

    @property
    def url(self) -> str:
        return f"{self.origin}{self.target}"

    @property
    def asks_to_write(self) -> bool:
        """Whether a header or its query names a method that may write, or a mutation."""
        parameters = parse_qsl(self.target.partition("?")[2])
        reading = (*READING, "POST") if self.asked and self.content else READING
        named = (value for name, value in (*self.headers.values(), *parameters) if value and OVERRIDE.fullmatch(name))
        mutates = any(name == "query" and graphql.is_mutation(value) for name, value in parameters)
        return mutates or any(method.upper() not in reading for method in named)

    def set(self, name: str, value: str | None) -> None:
        if value is not None and ("\n" in value or "\r" in value or "\0" in value):
            raise Inconclusive(f"the value of the header {name} holds a line break or a NUL, so it was not sent")
        self.headers[name.lower()] = name, value

    def set_default(self, name: str, value: str) -> None:
        if name.lower() not in self.headers:
            self.set(name, value)

    def redirected(self, status: int, location: str) -> "Call":
        try:
            origin, target, _ = split_url(urljoin(self.url, location))
        except ValueError:
            raise Inconclusive("the reply redirects to something that is not a URL") from None
        call = replace(self, origin=origin, target=_sendable(target), headers=dict(self.headers), jar_cookies="")
        if origin != self.origin:
            harmless = (*DEFAULT_HEADERS, "content-type")
            call.headers = {key: pair for key, pair in self.headers.items() if key in harmless or pair[1] is None}
            call.trust, call.login, call.spacing = (self.trust[0], None, None), None, 0.0
        if (status == 303 and self.method != "HEAD") or (status in (301, 302) and self.method == "POST"):
            call.method, call.content = "GET", b""
            call.headers.pop("content-type", None)
            call.headers.pop("content-length", None)
        if call.asks_to_write:
            call.effect = "write"
        return call

    def as_curl(self) -> list[Word]:
        words = ["curl"]
        if self.method == "HEAD":
            words.append("-I")
        elif self.method != "GET" or self.content:
            words += ["-X", self.method]
        words.append(self.url)
        if "/." in self.target:
            words.append("--path-as-is")
        if re.search(r"[\[{]", self.target):
            words.append("--globoff")
        if self.follow_redirects:
            words.append("-L")
        if self.diverted:
            named = authority(self.origin.ascii_host, self.origin.port)
            words += ["--connect-to", f"{named}:{authority(*self.diverted)}"]
        if self.jar_cookies and "cookie" not in self.headers:
            words += ["-H", f"Cookie: {self.jar_cookies}"]
        for key, (name, value) in self.headers.items():
            if key == "authorization" and self.login:
                words += ["-u", ":".join(self.login)]
            elif (
                value is not None
                and DEFAULT_HEADERS.get(key) != (name, value)
                and not (self.uploads and key == "content-type")
            ):
                words += ["-H", f"{name}: {value}"]
        for flag, path in zip(("--cacert", "--cert", "--key"), self.trust, strict=True):
            words += [flag, str(path)] if path else []
        words += ["--proxy", str(self.proxy.origin)] if self.proxy else []
        words += self.uploads or (["--data-raw", self.content.decode(errors="replace")] if self.content else [])
        return [Word(word) for word in words]


def _sendable(target: str) -> str:
    return ("" if target.startswith("/") else "/") + quote(target, safe=_PRINTABLE, errors="replace")


def _pairs(parameters: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [
        (name, as_text(item))
        for name, value in parameters.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    ]


def has_body(request: Mapping[str, Any]) -> bool:
    return not request.keys().isdisjoint(("json", "graphql", "form", "body", "files"))


def method_of(request: Mapping[str, Any]) -> str:
    return str(request.get("method", "POST" if has_body(request) else "GET")).upper()


def build_call(request: Mapping[str, Any], target: Mapping[str, Any], root: Path) -> Call:
    """Both mappings have their templates filled in. `target` is empty for a request that names none."""
    request = graphql.as_http(request) if "graphql" in request else request
    origin, path, login = split_url(request.get("url") or target["url"])
    connect_to = ConnectTo(split_url(target["url"])[0], *target["connect_to"]) if "connect_to" in target else None
    if "url" in request and target and split_url(target["url"])[0] != origin:
        target = {key: target[key] for key in ("timeout", "ca", "proxy") if key in target}
    if "path" in request:
        base, _, base_query = path.partition("?")
        base = "" if "from_root" in request else base
        path = base.rstrip("/") + ("" if request["path"].startswith(("/", "?")) else "/") + request["path"]
        path += ("&" if "?" in path else "?") + base_query if base_query else ""
    if "query" in request and (query := urlencode(_pairs(request["query"]), quote_via=quote, errors="replace")):
        path += ("&" if "?" in path else "?") + query
    call = Call(method_of(request), origin, _sendable(path), dict(DEFAULT_HEADERS))
    call.timeout, call.follow_redirects = target.get("timeout", DEFAULT_TIMEOUT), request.get("follow_redirects", False)
    call.connect_to, call.glance = connect_to, request.get("glance", 0.0)
    if "max_rate" in target:
        call.spacing = 1 / target["max_rate"]
    if "ca" in target or "client_cert" in target:
        ca, cert, key = (
            root / target[name] if name in target else None for name in ("ca", "client_cert", "client_key")
        )
        call.trust = ca, cert, key
    if "proxy" in target:
        proxy, _, proxy_login = split_url(target["proxy"])
        call.proxy = Proxy(proxy, proxy_login)
    if has_body(request):
        _add_body(call, request, target, root)
    if "basic" in target:
        login = target["basic"]["user"], target["basic"]["password"]
    if login:
        call.set("Authorization", basic(*login))
    for name, value in (target.get("headers") or {}).items():
        call.set(name, value)
    if sign := request.get("sign"):
        digest = hmac.digest(sign["key"].encode(errors="replace"), call.content, sign["hmac"])
        call.set(sign["header"], sign.get("prefix", "") + digest.hex())
    for name, value in (request.get("headers") or {}).items():
        call.set(name, value)
    if login and call.headers["authorization"][1] == basic(*login):
        call.login = login
    return call


def _add_body(call: Call, request: Mapping[str, Any], target: Mapping[str, Any], root: Path) -> None:
    if "files" in request:
        _add_uploads(call, request, root)
    elif "json" in request:
        try:
            text = to_strict_json(request["json"])
        except ValueError:
            raise Inconclusive("the `json` body holds a number that JSON cannot express") from None
        call.content = text.encode(errors="backslashreplace")
        call.set("Content-Type", "application/json")
    elif "form" in request:
        call.content = urlencode(_pairs(request["form"]), errors="replace").encode()
        call.set("Content-Type", "application/x-www-form-urlencoded")
    elif isinstance(request["body"], bytes):
        call.content = request["body"]
    else:
        headers = {name.lower(): value for part in (target, request) for name, value in part.get("headers", {}).items()}
        call.content = bodies.escaped(request["body"], headers.get("content-type") or "").encode(errors="replace")


def _add_uploads(call: Call, request: Mapping[str, Any], root: Path) -> None:
    fields = _pairs(request.get("form", {}))
    parts: list[Any] = [(name, (None, value.encode(errors="replace"))) for name, value in fields]
    words = [word for name, value in fields for word in ("--form-string", f"{name}={value}")]
    for name, given in request["files"].items():
        upload = {"path": given} if isinstance(given, str) else given
        try:
            content = (root / upload["path"]).read_bytes() if "path" in upload else upload["content"]
        except OSError as error:
            raise Inconclusive(f"the upload {upload['path']} cannot be read: {error.strerror}") from None
        content = content.encode(errors="replace") if isinstance(content, str) else content
        filename = upload.get("filename", Path(upload.get("path", name)).name).encode(errors="replace").decode()
        parts.append((name, (filename, content, upload["type"]) if "type" in upload else (filename, content)))
        words += ["-F", f"{name}=@{upload.get('path', filename)}"]
    encoded = httpx.Request("POST", str(call.origin), files=parts)
    call.content, call.uploads = encoded.read(), tuple(words)
    call.set("Content-Type", encoded.headers.get("content-type"))


@lru_cache(maxsize=64)
def tls_context(ca: Path | None, cert: Path | None, key: Path | None, http2: bool = False) -> ssl.SSLContext:
    """httpx sets the protocols to offer on the context itself, so there is one with `http2` and one without."""
    try:
        context = ssl.create_default_context(cafile=ca)
        if ca is None:
            context.load_verify_locations(certifi.where())  # for systems whose Python finds no trust store
    except OSError as error:
        raise Inconclusive(f"the `ca` file {ca} cannot be used: {error.strerror}") from None
    try:
        if cert:
            context.load_cert_chain(cert, key, password="")
    except OSError as error:
        hint = "; they must be PEM, and the key must have no passphrase" if isinstance(error, ssl.SSLError) else ""
        raise Inconclusive(f"the `client_cert` {cert} or its key cannot be used: {error.strerror}{hint}") from None
    return context
