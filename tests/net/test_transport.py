import asyncio
import socket

import pytest

from matrix.errors import Inconclusive
from matrix.net.origins import split_url
from matrix.net.transport import Request, Transport, Unreachable


def test_an_unknown_name_is_not_unreachable(monkeypatch):
    def no_such_name(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    monkeypatch.setattr(socket, "getaddrinfo", no_such_name)
    request = Request("GET", split_url("http://mistyped.invalid")[0], b"/", [], b"", 1)
    with pytest.raises(Inconclusive, match="is unknown") as caught:
        asyncio.run(Transport().send(request))
    assert not isinstance(caught.value, Unreachable)
