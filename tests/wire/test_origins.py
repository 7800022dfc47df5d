from pathlib import Path
from urllib.parse import quote, urlencode

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from matrix.language.errors import Inconclusive
from matrix.wire.calls import build_call
from matrix.wire.origins import split_url

LABELS = st.sampled_from(
    ["0", "1", "01", "127", "255", "256", "a", "B", "a-b", "-", "", "xn--p1ai", "xn--", "рф", "a_b"]
)
HOSTS = st.lists(LABELS, min_size=1, max_size=5).map(".".join) | st.sampled_from(["[::1]", "[::g]", "127.0.0.1"])
PORTS = st.sampled_from(["", ":", ":80", ":443", ":080", ":8080", ":65535", ":65536", ":x"])


@given(st.sampled_from(["http", "https", "HTTP"]), st.sampled_from(["", "al:p%40ss@"]), HOSTS, PORTS)
def test_an_origin_is_read_as_httpx_reads_it(scheme, login, host, port):
    text = f"{scheme}://{login}{host}{port}"
    try:
        url = httpx.URL(text)
        valid = bool(url.host) and (url.port or 80) < 65536
    except (httpx.InvalidURL, UnicodeError):
        valid = False
    if not valid:
        with pytest.raises(Inconclusive, match="not a valid address"):
            split_url(text)
        return
    origin, rest, found = split_url(text + "/a/../b?c#d")
    sent = httpx.URL(scheme=url.scheme, host=url.raw_host.decode(), port=url.port)
    assert (origin.scheme, origin.host, origin.netloc) == (sent.scheme, sent.host, sent.netloc.decode())
    assert origin.port == (url.port or {"http": 80, "https": 443}[url.scheme])
    assert (rest, found) == ("/a/../b?c", ("al", "p@ss") if login else None)


@given(st.text(), st.dictionaries(st.text(), st.text(), max_size=3))
def test_a_path_and_a_query_are_escaped_as_urllib_does(path, query):
    printable = "".join(map(chr, range(0x21, 0x7F))).replace("#", "")
    sent = build_call({"path": f"/{path}", "query": query}, {"url": "http://shop.test"}, Path()).target
    joint = ("&" if "?" in path else "?") if query else ""
    assert sent == quote(f"/{path}", safe=printable) + joint + urlencode(query, quote_via=quote)
