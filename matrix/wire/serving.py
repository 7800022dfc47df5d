"""uvicorn's protocol without its server, which would take over signals, and without its log, which is not redacted."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any, Final, Protocol

from uvicorn import Config
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from matrix.language.values import BODY_LIMIT, MIB

_SILENT: Final = logging.Logger("silent", logging.CRITICAL + 1)


class Record(Protocol):
    raw: bytearray
    closed: bool


class _Recorded(H11Protocol):
    def __init__(self, config: Config, state: ServerState, record: Record) -> None:
        super().__init__(config, state, {"incoming": record})
        self.logger, self.access_log, self._record = _SILENT, False, record

    def data_received(self, data: bytes) -> None:
        if len(self._record.raw) <= BODY_LIMIT:
            self._record.raw += data
        super().data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._record.closed = True
        super().connection_lost(exc)


class Serving:
    """An ASGI app finds its connection's record in `scope["state"]["incoming"]`."""

    def __init__(self, app: Any, connected: Callable[[], Record]) -> None:
        self._state, self._connected = ServerState(), connected
        self._config = Config(
            app,
            interface="asgi3",
            http=H11Protocol,
            ws="none",
            lifespan="off",
            log_config=None,
            proxy_headers=False,
            workers=1,  # else it reads WEB_CONCURRENCY
            h11_max_incomplete_event_size=MIB,
        )

    def protocol(self) -> asyncio.Protocol:
        return _Recorded(self._config, self._state, self._connected())

    async def close(self) -> None:
        for connection in list(self._state.connections):
            connection.transport.abort()
        for task in self._state.tasks:
            task.cancel()
        await asyncio.gather(*self._state.tasks, return_exceptions=True)
