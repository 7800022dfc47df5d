import json

from hypothesis import given
from hypothesis import strategies as st

from matrix.wire.events import Event, EventParser, joined_fields
from tests.strategies import made_of

cuts = st.lists(st.integers(0, 80), max_size=6).map(sorted)


def parse(data, sse, at=()):
    parser = EventParser(sse)
    pieces = [data[start:end] for start, end in zip([0, *at], [*at, None], strict=True)]
    return [event for piece in pieces for event in parser.feed(piece)] + parser.finish()


def test_the_rules_of_server_sent_events():
    stream = "\ufeffdata:a\rdata\r\ndata:  b\n\n: comment\nevent: x\n\nevent: y\nid: 1\ndata: c\u2028d\n\n"
    assert parse(stream.encode(), True) == [Event("", "a\n\n b"), Event("y", "c\u2028d")]


@given(
    made_of("data", "event", ":", " ", "\r", "\n", "\r\n", "\ufeff", "я", "{}").map(str.encode) | st.binary(),
    st.booleans(),
    cuts,
)
def test_chunk_boundaries_do_not_matter(data, sse, at):
    assert parse(data, sse, at) == parse(data, sse)


@given(st.lists(st.text(), min_size=1), st.sampled_from(["\n", "\r\n", "\r"]), cuts)
def test_pieces_come_back_whole(pieces, newline, at):
    documents = [json.dumps({"id": "same", "delta": [{"text": piece}]}, ensure_ascii=False) for piece in pieces]
    stream = "".join(f"data: {document}{newline}{newline}" for document in documents).encode()
    assert [event.data for event in parse(stream, True, at)] == documents
    assert "".join(pieces) in joined_fields("text/event-stream", stream)
    assert "".join(pieces) in joined_fields("application/x-ndjson", "\n".join(documents).encode())
