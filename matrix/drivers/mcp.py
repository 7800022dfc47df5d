"""Talking to MCP servers, through the official SDK. A row keeps one connection to each server that it uses."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import anyio
import httpx2
import mcp_types
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError
from mcp.shared.message import SessionMessage

from matrix.drivers.command import command_of
from matrix.errors import Inconclusive
from matrix.kinds.context import Context, finish
from matrix.net.calls import split_url
from matrix.net.events import EventParser
from matrix.net.transport import port_of
from matrix.observation import Observation
from matrix.process import Output
from matrix.values import to_json

logging.getLogger("mcp").addHandler(logging.NullHandler())  # its log lines would not be redacted
logging.getLogger("mcp").propagate = False
logging.getLogger("client").disabled = True


class Connection:
    """The SDK's client must be opened and closed by one task, so a task of its own holds it."""

    def __init__(self, name: str, context: Context) -> None:
        self.name, self._context = name, context
        self._spec = context.scope.render(context.definition("servers", name))
        self.stderr = Output(context.resources.vault)
        self.traffic = bytearray()
        """What the server has sent since the last step: notifications and headers may leak too."""
        self.failure: str | None = None
        self._ready: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._task = asyncio.create_task(self._hold())

    async def _hold(self) -> None:
        # The handshake first, since a hand-written server may never answer the newer way of asking.
        for mode in ("legacy", "auto"):
            try:
                transport = self._stdio() if "run" in self._spec else self._http()
                async with Client(transport, mode=mode, cache=None, message_handler=self._notice) as client:
                    self._ready.set_result(client)
                    await self._closing.wait()
                return
            except Exception as error:
                cause = _cause(error)
                self.failure = self.failure or str(cause) or type(cause).__name__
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
        self._context.resources.allow(origin.host, port_of(origin))
        headers = {name: value for name, value in self._spec.get("headers", {}).items() if value is not None}

        async def inspect(response: httpx2.Response) -> None:
            self.traffic += b"".join(b"%s: %s\n" % pair for pair in response.headers.raw)
            if response.status_code >= 400 and response.request.method == "POST":
                self.failure = f"it answered HTTP {response.status_code}"

        async with (
            httpx2.AsyncClient(
                headers=headers, trust_env=False, timeout=None, event_hooks={"response": [inspect]}
            ) as http,
            streamable_http_client(self._spec["url"], http_client=http) as streams,
        ):
            yield streams

    async def ask(self, request: Mapping[str, Any]) -> tuple[bool, str, Any]:
        """Whether the answer is an error, its text, and its structured content if it has any."""
        asking = asyncio.create_task(self._ask(request))
        try:
            await asyncio.wait([asking, self._task], return_when=asyncio.FIRST_COMPLETED)
            if asking.done() and not asking.exception():
                return asking.result()
            cause = _cause(asking.exception()) if asking.done() else None
            if isinstance(cause, MCPError) and _is_answer(cause) and not self.failure:
                self.traffic += to_json(cause.error.data).encode(errors="replace")
                raise Inconclusive(f"the MCP server `{self.name}` rejected the request itself ({cause.code}): {cause}")
            raise Inconclusive(f"the MCP server `{self.name}` gave no answer: {self.failure or cause}")
        finally:
            await finish(asking)

    async def _ask(self, request: Mapping[str, Any]) -> tuple[bool, str, Any]:
        client = await asyncio.shield(self._ready)
        self.failure = None
        if "tool" in request:
            result = await client.call_tool(request["tool"], dict(request.get("arguments", {})))
            whole = result.model_dump(mode="json", by_alias=True, exclude_none=True)
            self.traffic += to_json(whole).encode(errors="replace")
            texts = [block.get("text", block.get("resource", {}).get("text")) for block in whole["content"]]
            return (
                bool(result.is_error),
                "\n".join(text for text in texts if text is not None),
                result.structured_content,
            )
        tools, cursor, cursors = [], None, set[str]()
        while True:
            page = await client.list_tools(cursor=cursor)
            tools += [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in page.tools]
            if (cursor := page.next_cursor) is None or (cursor == "" and cursors):
                return False, to_json({"tools": tools}), {"tools": tools}
            if cursor in cursors:
                raise Inconclusive("its list of tools never ends")
            cursors.add(cursor)

    async def close(self) -> None:
        self._closing.set()
        if self._ready.done():
            await asyncio.wait([self._task], timeout=5)
        await finish(self._task)


def _cause(error: BaseException | None) -> BaseException | None:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _is_answer(error: BaseException | None) -> bool:
    return isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError | RequestTimeoutError)


async def call(request: Mapping[str, Any], context: Context, seen: Observation) -> tuple[bool, str, Any]:
    name = request["server"]
    if name not in context.connections:
        context.connections[name] = Connection(name, context)
    connection = context.connections[name]
    assert isinstance(connection, Connection)
    try:
        return await connection.ask(request)
    finally:
        seen.aside("what the MCP server sent", bytes(connection.traffic))
        seen.aside("the MCP server's stderr", bytes(connection.stderr.data), heading="the MCP server's stderr")
        connection.traffic.clear()
        connection.stderr.data.clear()
