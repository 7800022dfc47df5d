"""A transport for httpx that is one connection of httpcore2, the successor of the httpcore that httpx comes with.

With no pool round the connection, nothing beneath us can send a request a second time.
"""

import ssl
from collections.abc import AsyncIterable, AsyncIterator
from typing import Final

import httpcore2
import httpx

_IDLE_SECONDS: Final = 5
_FAILURES: Final[dict[type[Exception], type[httpx.TransportError]]] = {
    httpcore2.TimeoutException: httpx.TimeoutException,
    httpcore2.NetworkError: httpx.NetworkError,
    httpcore2.ConnectionNotAvailable: httpx.NetworkError,
    httpcore2.ProxyError: httpx.ProxyError,
    httpcore2.LocalProtocolError: httpx.LocalProtocolError,
    httpcore2.RemoteProtocolError: httpx.RemoteProtocolError,
}


def _as_httpx(error: Exception) -> Exception:
    """A failure of TLS stays what it was, since it needs other advice."""
    if error.args and isinstance(error.args[0], ssl.SSLError):
        return error.args[0]
    return next(theirs for kind, theirs in _FAILURES.items() if isinstance(error, kind))(str(error))


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: httpcore2.Response) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        assert isinstance(self._response.stream, AsyncIterable)
        try:
            async for piece in self._response.stream:
                yield piece
        except tuple(_FAILURES) as error:
            raise _as_httpx(error) from None

    async def aclose(self) -> None:
        await self._response.aclose()


class OneConnection(httpx.AsyncBaseTransport):
    """Its first request opens it. Once it has closed, or been idle for too long, a request fails without being sent."""

    def __init__(
        self,
        tls: ssl.SSLContext | None,
        http2: bool,
        proxy: httpcore2.Proxy | None,
        network: httpcore2.AsyncNetworkBackend | None = None,
    ) -> None:
        pool = httpcore2.AsyncConnectionPool(
            ssl_context=tls, proxy=proxy, http2=http2, keepalive_expiry=_IDLE_SECONDS, network_backend=network
        )
        self._create = pool.create_connection
        self._connection: httpcore2.AsyncConnectionInterface | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        asked = httpcore2.Request(
            request.method,
            httpcore2.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path),
            headers=request.headers.raw,
            content=request.stream,
            extensions=request.extensions,
        )
        if self._connection is None:
            self._connection = self._create(asked.url.origin)
        elif self._connection.has_expired() or not self._connection.is_available():
            raise httpx.NetworkError("the connection has ended")
        try:
            got = await self._connection.handle_async_request(asked)
        except tuple(_FAILURES) as error:
            raise _as_httpx(error) from None
        return httpx.Response(got.status, headers=got.headers, stream=_Body(got), extensions=got.extensions)

    async def aclose(self) -> None:
        if self._connection:
            await self._connection.aclose()
