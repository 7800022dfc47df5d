import asyncio
import socket

import httpx
import pytest

from matrix.errors import Inconclusive
from matrix.net.transport import Route, Transport, Unreachable


def test_an_unknown_name_is_not_unreachable(monkeypatch):
    def no_such_name(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    monkeypatch.setattr(socket, "getaddrinfo", no_such_name)
    request = httpx.Request("GET", "http://mistyped.invalid", extensions={"route": Route(b"/", 1)})
    with pytest.raises(Inconclusive, match="is unknown") as caught:
        asyncio.run(Transport().handle_async_request(request))
    assert not isinstance(caught.value, Unreachable)
