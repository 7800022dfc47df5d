"""What matrix uses of a library beyond its documented interface. Each such library has an upper bound."""

import asyncio
import re
import tomllib

import httpcore2
import pytest

from matrix.language.errors import Inconclusive
from matrix.language.queries import query
from matrix.language.values import parse_json
from tests.support import ROOT

REACHED_INTO = {"httpcore2": "<2.19", "jsonpath-rfc9535": "<1.1"}


def test_each_has_an_upper_bound_and_no_private_module_is_imported():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert all(
        any(one.startswith(name) and one.endswith(end) for one in declared) for name, end in REACHED_INTO.items()
    )
    lines = (line.strip() for path in ROOT.glob("matrix/**/*.py") for line in path.read_text().splitlines())
    assert not [line for line in lines if re.match(r"(import|from) [\w.]*\._", line)]


def test_jsonpath_rfc9535_lets_us_replace_its_literals_and_regexes_and_read_its_filters():
    document = parse_json('[{"a": 0.10000000000000000001, "b": "x\\ry"}, {"a": 0.1, "b": "x.y"}]')
    assert query("$[?@.a == 0.10000000000000000001].b").all(document) == ["x\ry"]
    assert query("$[?match(@.b, 'x.y')].b").all(document) == query("$[?match(@.b, 'x[.]y')].b").all(document) == ["x.y"]
    assert query("$[?@.a > 0 && length(@.c) > 0]").unknown_field(document) == "@['c']"
    with pytest.raises(Inconclusive, match="I-Regexp"):
        query(r"$[?match(@.b, '\\d')]").all(document)


def test_httpcore2_makes_a_connection_outside_its_pool_and_names_its_stages(server):
    async def main():
        async def note(event, _):
            stages.append(event.partition(".")[2])

        origin = httpcore2.URL(server.url).origin
        async with httpcore2.AsyncConnectionPool().create_connection(origin) as connection:
            await connection.request("GET", server.url, extensions={"trace": note})

    stages = []
    asyncio.run(main())
    assert {"connect_tcp.complete", "send_request_headers.started", "receive_response_headers.started"} <= set(stages)
