"""Talking to MCP servers, through the official SDK. A row keeps one connection to each server that it uses."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any, Final, NamedTuple

import anyio
import httpx2
import mcp_types
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError
from mcp.shared.message import SessionMessage

from matrix.expect.observation import Observation
from matrix.kinds.context import Context, finish
from matrix.kinds.drivers import credentials
from matrix.kinds.drivers.command import command_of
from matrix.language.errors import Inconclusive, nearest
from matrix.language.values import BODY_LIMIT, as_text, to_json
from matrix.wire.calls import tls_context
from matrix.wire.events import EventParser
from matrix.wire.origins import split_url
from matrix.wire.process import Output

for _library in ("mcp", "client", "httpx2"):  # their log lines would not be redacted
    logging.getLogger(_library).setLevel(logging.CRITICAL + 1)

_NOT_UNDERSTOOD: Final = (mcp_types.PARSE_ERROR, mcp_types.INVALID_REQUEST, mcp_types.METHOD_NOT_FOUND)


class _NotListed(Inconclusive):
    """A tool that the server does not have."""


class Answer(NamedTuple):
    is_error: bool
    text: str | None
    """None if it has no text block."""
    structured: Any
    whole: Any
    """The result as the server gave it."""


def _plain(model: Any) -> Any:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


def _text_of(blocks: list[dict[str, Any]]) -> str | None:
    texts = [text for block in blocks if (text := block.get("resource", block).get("text")) is not None]
    return "\n".join(texts) if texts else None


async def _all_pages(kind: str, page_at: Callable[..., Awaitable[Any]]) -> Answer:
    items, cursor, cursors = [], None, set[str]()
    while True:
        page = await page_at(cursor=cursor)
        items += _plain(page)[kind]
        if (cursor := page.next_cursor) is None or (cursor == "" and cursors):
            return Answer(False, to_json({kind: items}), {kind: items}, {kind: items})
        if cursor in cursors:
            raise Inconclusive(f"its list of {kind} never ends")
        cursors.add(cursor)


async def _resource_or_prompt(client: Client, request: Mapping[str, Any]) -> Answer:
    """These have no `isError`: a server refuses with an error of the protocol."""
    try:
        if "resource" in request:
            result = _plain(await client.read_resource(request["resource"]))
            return Answer(False, _text_of(result["contents"]), None, result)
        arguments = {name: as_text(value) for name, value in request.get("arguments", {}).items()}
        result = _plain(await client.get_prompt(request["prompt"], arguments))
        return Answer(False, _text_of([message["content"] for message in result["messages"]]), result, result)
    except MCPError as error:
        if not _is_answer(error) or error.code in _NOT_UNDERSTOOD:
            raise
        return Answer(True, error.error.message, _plain(error.error), _plain(error.error))


class _Copied(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, keep: Callable[[bytes], None]) -> None:
        self._stream, self._keep = stream, keep

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for data in self._stream:
            self._keep(data)
            yield data

    async def aclose(self) -> None:
        await self._stream.aclose()


class Connection:
    """The SDK's client must be opened and closed by one task, so a task of its own holds it."""

    def __init__(self, name: str, context: Context) -> None:
        self.name, self._context = name, context
        self._spec = context.scope.render(context.definition("servers", name))
        self.stderr = Output(context.resources.vault)
        self.traffic = bytearray()
        """What the server has sent since the last step: notifications and headers may leak too."""
        self.failure: str | None = None
        self._tools: set[str] = set()
        self._ready: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._task = asyncio.create_task(self._hold())

    async def _hold(self) -> None:
        # The handshake first, since a hand-written server may never answer the newer way of asking.
        for mode in ("legacy", "auto"):
            try:
                transport = self._stdio() if "run" in self._spec else self._http()
                async with Client(transport, mode=mode, cache=None, message_handler=self._notice) as client:
                    # An HTTP body may have come compressed, so what was read from it is kept too.
                    self.traffic += f"\n{client.instructions} {client.server_info}\n".encode(errors="replace")
                    self._ready.set_result(client)
                    await self._closing.wait()
                return
            except Exception as error:
                cause = _cause(error)
                self.failure = self.failure or _described(cause)
                if self._ready.done() or not _is_answer(cause):
                    return

    async def _notice(self, message: Any) -> None:
        self.traffic += str(message).encode(errors="replace")

    @asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        """The SDK's own stdio transport does not end the server's group after a clean exit, nor show what it read."""
        command, lines = command_of(self._spec, self._context), EventParser(sse=False)
        command.stdin, stdout = b"", Output(self._context.resources.vault)
        deliver, incoming = anyio.create_memory_object_stream[Any](10_000)
        outgoing, collect = anyio.create_memory_object_stream[Any](0)

        def read() -> None:
            chunk, stdout.data = bytes(stdout.data), bytearray()
            self.traffic += chunk
            for line in lines.feed(chunk):
                try:
                    deliver.send_nowait(SessionMessage(mcp_types.jsonrpc_message_adapter.validate_json(line.data)))
                except (ValueError, anyio.WouldBlock, anyio.BrokenResourceError, anyio.ClosedResourceError):
                    continue

        async def write() -> None:
            async for item in collect:
                process.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

        def hang_up(_: object) -> None:
            process.drain()
            deliver.close()

        stdout.on_data = read
        process = command.start(stdout, self.stderr)
        process.exited.add_done_callback(hang_up)
        writer = asyncio.create_task(write())
        try:
            yield incoming, outgoing
        finally:
            writer.cancel()
            process.close_input()
            with anyio.CancelScope(shield=True):
                await process.end()
            for stream in (deliver, incoming, outgoing, collect):
                stream.close()

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        origin = split_url(self._spec["url"])[0]
        self._context.resources.allow(origin.host, origin.port)
        if self._spec.get("proxy") and origin.scheme == "http":
            proxy = split_url(self._spec["proxy"])[0]
            self._context.resources.allow(proxy.host, proxy.port)
        if self._context.identity.name:
            self._spec = credentials.server_as_actor(self._spec, self._context)
        headers = {name: value for name, value in self._spec.get("headers", {}).items() if value is not None}

        def keep(data: bytes) -> None:
            if len(self.traffic) > BODY_LIMIT:
                self.failure = "it sent more than the limit of 32 MiB"
                raise Inconclusive(self.failure)
            self.traffic += data

        async def inspect(response: httpx2.Response) -> None:
            self.traffic += b"".join(b"\n%s: %s\n" % pair for pair in response.headers.raw)
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            response.stream = _Copied(response.stream, keep)
            if response.status_code >= 400 and response.request.method == "POST":
                self.failure = f"it answered HTTP {response.status_code}"
                await response.aread()

        root = self._context.resources.plan.root
        trust = [root / self._spec[key] if key in self._spec else None for key in ("ca", "client_cert", "client_key")]
        async with (
            httpx2.AsyncClient(
                headers={"Accept-Encoding": "identity", **headers},
                verify=tls_context(*trust),
                proxy=self._spec.get("proxy"),
                trust_env=False,
                timeout=None,
                event_hooks={"response": [inspect]},
            ) as http,
            streamable_http_client(self._spec["url"], http_client=http) as streams,
        ):
            yield streams

    async def ask(self, request: Mapping[str, Any]) -> Answer:
        asking = asyncio.create_task(self._ask(request))
        try:
            await asyncio.wait([asking, self._task], return_when=asyncio.FIRST_COMPLETED)
            if asking.done() and not asking.exception() and not (asking.result().is_error and self.failure):
                return asking.result()
            cause = _cause(asking.exception()) if asking.done() else None
            if isinstance(cause, _NotListed):
                raise cause
            if isinstance(cause, MCPError) and _is_answer(cause) and not self.failure:
                self.traffic += to_json(cause.error.data).encode(errors="replace")
                raise Inconclusive(f"the MCP server `{self.name}` rejected the request itself ({cause.code}): {cause}")
            raise Inconclusive(f"the MCP server `{self.name}` gave no answer: {self.failure or cause}")
        finally:
            await finish(asking)

    async def _ask(self, request: Mapping[str, Any]) -> Answer:
        client = await asyncio.shield(self._ready)
        self.failure = None
        if "list" in request:
            pages = {"tools": client.list_tools, "resources": client.list_resources, "prompts": client.list_prompts}
            return await _all_pages(request["list"], pages[request["list"]])
        if "tool" not in request:
            return await _resource_or_prompt(client, request)
        await self._find_tool(client, request["tool"])
        result = await client.call_tool(request["tool"], dict(request.get("arguments", {})))
        whole = _plain(result)
        return Answer(bool(result.is_error), _text_of(whole["content"]), result.structured_content, whole)

    async def _find_tool(self, client: Client, name: str) -> None:
        """Many servers answer a mistyped name as they do a call that they refuse."""
        if name not in self._tools:  # the list may have changed
            self._tools = {tool["name"] for tool in (await _all_pages("tools", client.list_tools)).whole["tools"]}
        if name not in self._tools:
            raise _NotListed(f"the MCP server `{self.name}` lists no tool `{name}`{nearest(name, self._tools)}")

    async def close(self) -> None:
        self._closing.set()
        if self._ready.done():
            await asyncio.wait([self._task], timeout=5)
        await finish(self._task)


def _cause(error: BaseException | None) -> BaseException | None:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _described(error: BaseException | None) -> str:
    text, inner = str(error) or type(error).__name__, error
    while inner and not isinstance(inner, ssl.SSLError):
        inner = inner.__cause__ or inner.__context__
    return f"TLS failed: {text}. Check the server's `ca` and `client_cert`" if inner else text


def _is_answer(error: BaseException | None) -> bool:
    return isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError | RequestTimeoutError)


async def call(request: Mapping[str, Any], context: Context, seen: Observation) -> Answer:
    name = request["server"]
    if name not in context.connections:
        context.connections[name] = Connection(name, context)
    connection = context.connections[name]
    assert isinstance(connection, Connection)
    try:
        answer = await connection.ask(request)
        seen.aside("what the MCP server sent", to_json(answer.whole))
        return answer
    finally:
        seen.aside("what the MCP server sent", bytes(connection.traffic))
        seen.aside("the MCP server's stderr", bytes(connection.stderr.data), heading="the MCP server's stderr")
        connection.traffic.clear()
        connection.stderr.data.clear()
