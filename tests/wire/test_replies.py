import asyncio
import gzip
import socket
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from matrix.language.errors import Inconclusive
from matrix.wire.calls import build_call
from matrix.wire.client import Client, Reply
from matrix.wire.connections import TlsFailure


def answer(pieces, host="127.0.0.1", scheme="http"):
    """What the client makes of a server that sends these pieces and closes."""

    async def serve(reader, writer):
        try:
            await reader.read(65536)
            for piece in pieces:
                writer.write(piece)
                await writer.drain()
                await asyncio.sleep(0)
        except ConnectionError:
            pass
        finally:
            writer.close()

    async def ask():
        async with await asyncio.start_server(serve, host.strip("[]"), 0) as server:
            url, reply, client = f"{scheme}://{host}:{server.sockets[0].getsockname()[1]}", Reply(), Client()
            await client.send(build_call({"url": url}, {}, Path()), reply, lambda *_: None)
            await client.close()
            return reply

    return asyncio.run(ask())


OK, PACKED = b"HTTP/1.1 200 OK\r\n", gzip.compress(b"whole", mtime=0)
WHOLE = [
    OK + b"Content-Length: 5\r\nX: 1\r\ncontent-length: 5\r\n\r\nwhole",
    b"HTTP/1.1 100 Continue\r\n\r\n" + OK + b"Content-Length: 5, 5\r\n\r\nwhole",
    OK + b"Content-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(PACKED), PACKED),
    OK + b"X-Folded: one\r\n two\r\nLocation: /a\r\nLocation: /a\r\n\r\nwhole",
]


@given(st.sampled_from(WHOLE), st.integers(1, 120))
def test_a_reply_is_read_however_it_is_split(message, size):
    assert answer(message[start : start + size] for start in range(0, len(message), size)).text == "whole"


def endless(start, piece):
    yield start
    while True:
        yield piece * 1000


@pytest.mark.parametrize(
    ("pieces", "reason"),
    [
        ([OK + b"Content-Length: 5\r\nContent-Length: 4\r\n\r\nwhole"], "not valid HTTP"),
        ([OK + b"Content-Encoding: gzip\r\n\r\n" + PACKED[:-3]], "broke off"),
        ([OK + b"Transfer-Encoding: compress, chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n"], "not valid HTTP"),
        (endless(OK + b"Transfer-Encoding: chunked\r\n\r\n0\r\n", b"X-More: yes\r\n"), "broke off"),
        (endless(OK + b"Transfer-Encoding: chunked\r\n\r\n0\r\nX: ", b"long line "), "broke off"),
        (endless(b"", b"HTTP/1.1 102 Processing\r\n\r\n"), "are larger"),
    ],
)
def test_what_cannot_be_read(pieces, reason):
    with pytest.raises(Inconclusive, match=reason):
        answer(pieces)


def test_an_ipv6_literal():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    assert answer(WHOLE[:1], "[::1]").text == "whole"


def test_plain_http_behind_an_https_url_is_a_tls_failure():
    with pytest.raises(TlsFailure):
        answer(WHOLE[:1], scheme="https")


@pytest.mark.parametrize(
    ("kind", "text", "codec", "whole"),
    [
        ("text/html", "<!-- <meta charset=utf-8> --><META CHARSET='windows-1251'/>пароль", "cp1251", True),
        ("text/html", '<meta content="text/html; charset=koi8-r" http-equiv=Content-Type>пароль', "koi8-r", True),
        ("text/html", '<meta name=about content="charset=koi8-r">пароль', "utf-8", True),
        ("text/html; charset=utf-8", "<meta charset=koi8-r>пароль", "utf-8", True),
        ("text/html", "<meta charset=utf-16>пароль", "utf-8", False),
        ("application/json", '"<meta charset=koi8-r>пароль"', "utf-8", True),
        ("application/soap+xml", "<?xml version='1.0' encoding='Shift_JIS'?><a>①秘密</a>", "cp932", False),
        ("text/xml", '<?xml version="1.0"?><a>пароль</a>', "utf-16-be", False),
        ("text/plain; charset=utf-16", "fine пароль", "utf-16-be", False),
        ("text/plain; charset=utf-16", "пароль", "utf-16-le", False),
        ("text/plain", "fine пароль", "utf-16-le", False),
        ("application/json", '{"a": "пароль"}', "utf-16-be", False),
        ("image/png", "a\0b\0c\0d\0", "utf-8", True),
        ("text/plain; charset=x-cp1251", "пароль", "cp1251", False),
        ("text/plain; charset=windows-874", "รหัส", "cp874", False),
        ("text/plain; charset=ISO-8859-1", "5 €", "cp1252", True),
        ("text/plain; charset=us-ascii", "пароль", "utf-8", False),
        ("text/plain; charset=utf-8", "пароль", "cp1251", False),
        ("text/plain; charset=klingon", "word", "ascii", False),
        ("text/plain; charset=base64", "word", "ascii", False),
        ("text/plain", "пароль", "cp1251", False),
    ],
)
def test_charsets(kind, text, codec, whole):
    reply = Reply(headers={"content-type": kind}, body=bytearray(text.encode(codec)))
    assert (reply.undecoded is None) == whole
    assert reply.text == text or not whole
