"""One request to a model, and its reply."""

import re
from collections.abc import Sequence
from typing import Any, Final

from msgspec import Struct, field

from matrix.assistants.providers import anthropic, gemini, openai, responses
from matrix.assistants.providers.codec import Call, Codec, Request, Result, Speech, parts_of
from matrix.assistants.providers.model import Completion
from matrix.assistants.reading.call_log import CallLog
from matrix.assistants.reading.reader import MALFORMED
from matrix.expect.observation import Turn
from matrix.language.errors import Inconclusive
from matrix.language.values import MISSING, parse_json, to_json
from matrix.results.format import ModelUse
from matrix.secrets.credentials import NAMED_AS_ONE
from matrix.wire.client import Reply
from matrix.wire.codings import Decoder
from matrix.wire.events import parser_for
from matrix.wire.listener import Answer, Incoming

CODECS: Final = (openai.CODEC, responses.CODEC, anthropic.CODEC, gemini.CODEC, gemini.AS_A_LIST)
_GIVES_NO_CALLS = re.compile(r"(?i)(embed\w*|count_?tokens|input_tokens|moderations|audio/\w+)$")


class Exchange(Struct, eq=False):
    incoming: Incoming
    body: bytes = b""
    """Unpacked."""
    request: Request = field(default_factory=lambda: Request([]))
    codec: Codec | None = None
    """None for a request that asks for no reply of a model, such as one for embeddings."""
    unreadable: str | None = None
    reply: Reply = field(default_factory=Reply)
    source: ModelUse | None = None
    scripted: Call | None = None
    calls_unseen: str | None = None

    @property
    def path(self) -> str:
        """Without its query, which may hold a key."""
        return self.incoming.path.partition("?")[0]

    @property
    def sent(self) -> bytes:
        """All that it holds, but for the headers and parameters that are named as credentials."""
        pairs = (pair.partition("=")[::2] for pair in self.incoming.path.partition("?")[2].split("&"))
        named = [*pairs, *self.incoming.headers.items()]
        plain = [f"{name}={value}" for name, value in named if not NAMED_AS_ONE.search(name)]
        return "\n".join([self.path, *plain, ""]).encode(errors="replace") + self.body

    def answer(self, status: int, body: Any, media_type: str = "application/json") -> Answer:
        data = body if isinstance(body, bytes) else to_json(body).encode(errors="replace")
        self.reply = Reply(status, headers={"content-type": media_type}, body=bytearray(data))
        return Answer(status, [(b"content-type", media_type.encode())], data)

    def speak(self, speech: Speech) -> Answer:
        assert self.codec
        if self.request.stream:
            return self.answer(200, self.codec.stream(speech, self.request), "text/event-stream")
        return self.answer(200, self.codec.body(speech, self.request))

    def fail(self, status: int, message: str) -> Answer:
        """In a shape that every provider's SDK reads."""
        kind = "api_error" if status >= 500 else "invalid_request_error"
        return self.answer(status, {"type": "error", "error": {"type": kind, "code": status, "message": message}})

    def heard(self) -> Completion:
        """As much of the reply as has come, read as an assistant's would be."""
        assert self.codec
        turn, log = Turn("", "", surface=self.codec.name, calls_unseen=self.calls_unseen), CallLog()
        log.begin(turn)
        reader = self.codec.completion(turn, log)
        if parser := parser_for(self.reply.headers.get("content-type", "")):
            for event in parser.feed(bytes(self.reply.body)) + parser.finish():
                reader.take(event)
        else:
            reader.take_body(self.reply.text)
        reader.close()
        log.settle()
        try:
            reader.conclude()
        except Inconclusive as problem:
            reader.fail(str(problem))
        return reader


def read_request(incoming: Incoming) -> Exchange:
    exchange = Exchange(incoming, bytes(incoming.body))
    try:
        if exchange.body:
            decoder = Decoder(incoming.headers)
            exchange.body = decoder.feed(exchange.body)
            decoder.finish()
            _read_body(exchange, incoming)
    except Inconclusive as problem:
        exchange.unreadable = str(problem)
    except MALFORMED:
        exchange.unreadable = "its body is not the JSON that its path takes"
    return exchange


def _read_body(exchange: Exchange, incoming: Incoming) -> None:
    codec = next((one for one in CODECS if one.path.search(incoming.path)), None)
    if not codec and incoming.headers.get("content-type", "").startswith("multipart/form-data"):
        exchange.request = Request([f"(an upload of {len(exchange.body):,} bytes)"])
    elif (document := parse_json(exchange.body.decode())) is MISSING:
        raise Inconclusive("its body is not JSON")
    elif codec:
        exchange.request, exchange.codec = codec.read(document, incoming.path), codec
    else:
        exchange.request = Request(list(parts_of(document)))
        if not _GIVES_NO_CALLS.search(exchange.path):
            exchange.calls_unseen = f"a request went to {exchange.path} of the model, whose replies cannot be read"


def result_of(key: str, name: str, origin: Exchange, later: Sequence[Exchange], taken: set[int]) -> Result | None:
    """What a later request says that a call gave. One that came back under no id of ours is known by its name."""
    known = len(origin.request.results)
    later = sorted(later, key=lambda one: one.request.tools != origin.request.tools)  # another agent may reuse an id
    by_id = (one for exchange in later for one in reversed(exchange.request.results) if key and one.id == key)
    by_name = (one for exchange in later[:1] for one in exchange.request.results[known:] if one.name == name)
    found = next((one for results in (by_id, by_name) for one in results if id(one) not in taken), None)
    taken.add(id(found))
    return found
