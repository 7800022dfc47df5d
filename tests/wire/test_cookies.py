import time
from email.utils import formatdate
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from matrix.wire.calls import build_call
from matrix.wire.cookies import Jar, header_of, parse


def call(url):
    url, _, host = url.partition(" as ")
    return build_call({"url": url, "headers": {"Host": host} if host else {}}, {}, Path())


@pytest.mark.parametrize(
    ("source", "header", "destination", "outcome"),
    [
        ("http://127.0.0.1/", "a=1; Secure", "http://127.0.0.1/", "sent"),
        ("http://[::1]:8/", "__Host-a=1; Secure; Path=/", "http://[::1]:8/", "sent"),
        ("http://localhost/", "a=1; Domain=localhost", "http://localhost:9/", "sent"),
        ("http://127.0.0.1/", "a=1; Domain=127.0.0.1", "http://127.0.0.1/", "sent"),
        ("http://127.0.0.1/", "a=1; Domain=0.0.1", "http://127.0.0.1/", "rejected"),
        ("http://127.0.0.1/ as a.test:80", "a=1; Domain=.A.test", "http://127.0.0.1/ as www.a.test", "sent"),
        ("http://127.0.0.1/ as a.test", "a=1", "http://127.0.0.1/ as b.test", "withheld"),
        ("http://127.0.0.1/ as a.test", "a=1", "http://127.0.0.1/", "sent"),
        ("http://127.0.0.1/", "a=1", "http://127.0.0.1/ as b.test", "sent"),
        ("http://a.test/", "a=1", "http://www.a.test/", "withheld"),
        ("http://a.test/", "a=1; Domain=a.test", "http://nota.test/", "withheld"),
        ("http://a.test/", "a=1; Domain=test", "http://a.test/", "rejected"),
        ("http://a.test/", "a=1; Secure", "https://a.test/", "rejected"),
        ("https://a.test/", "a=1; Secure", "http://a.test/", "withheld"),
        ("https://a.test/", "__secure-a=1", "https://a.test/", "rejected"),
        ("https://a.test/", "__Host-a=1; Secure; Path=/; Domain=a.test", "https://a.test/", "rejected"),
        ("http://a.test/x/y?z=/", "a=1", "http://a.test/x", "sent"),
        ("http://a.test/x/y", "a=1; Path=y", "http://a.test/", "withheld"),
        ("http://a.test/", "a=1; Path=/x", "http://a.test/xy", "withheld"),
        ("http://a.test/", "a=1; Expires=Thursday, 01-Jan-70 00:00:01 GMT", "http://a.test/", "gone"),
        ("http://a.test/", "a=1; Max-Age=60; Expires=Thu, 01 Jan 1970 00:00:00 GMT", "http://a.test/", "sent"),
        ("http://a.test/", "a=1; Max-Age=soon; Expires=never", "http://a.test/", "sent"),
        ("http://a.test/", "a=" + "x" * 4096, "http://a.test/", "rejected"),
    ],
    ids=lambda value: value[:40],
)
def test_where_a_cookie_goes(source, header, destination, outcome):
    jar = Jar()
    rejected = jar.take(call(source), parse(header))
    choice = jar.choose(call(destination))
    assert outcome == ("rejected" if rejected else "sent" if choice.sent else "withheld" if choice.withheld else "gone")


def test_order_replacement_and_expiry(monkeypatch):
    jar, page = Jar(), call("http://a.test/x/y")
    for header in ("a=1; Path=/", 'b="q r"; Path=/', "c=3; Max-Age=5", "a=2; Path=/", "d=4", "d=; Max-Age=0"):
        jar.take(page, parse(header))
    assert header_of(jar.cookies_for(page)) == 'c=3; a=2; b="q r"'
    later = time.time() + 6
    monkeypatch.setattr(time, "time", lambda: later)
    assert jar.choose(page).withheld == [("c", "it has expired")]
    assert [cookie.name for cookie in jar.all()] == ["a", "b"]


def test_only_its_own_and_trusted_origins_get_a_cookie():
    jar = Jar(lambda origin: origin.port == 2)
    jar.take(call("http://a.test:1/"), parse("a=1"))
    assert [bool(jar.cookies_for(call(f"http://a.test:{port}/"))) for port in (1, 2, 3)] == [True, True, False]


@given(st.integers(0, 2**33))
def test_dates(moment):
    assert abs(parse(f"a=1; expires={formatdate(moment, usegmt=True)}").max_age + time.time() - moment) < 30


PIECES = ["a", "=", ";", " ", "\r", "\0", ".", "/", "-", "9" * 400, "Max-Age=", "Domain=", "Expires=", "1 Jan 1 1:1:1"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join))
def test_no_header_can_break_the_jar_or_the_next_request(header):
    jar, page = Jar(), call("http://a.test/")
    jar.take(page, parse(header))
    assert not set(header_of(jar.cookies_for(page))) & set("\r\n\0;")
