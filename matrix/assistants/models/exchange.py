"""One request to a model, and its reply."""

import email
import re
from collections.abc import Iterator, Sequence
from typing import Any, Final

from msgspec import Struct, field
from msgspec.structs import replace

from matrix.assistants.providers import anthropic, gemini, openai, responses
from matrix.assistants.providers.codec import ATTACHMENT, Call, Codec, Request, Result, Speech, parts_of, rest_of
from matrix.assistants.providers.model import Completion
from matrix.assistants.reading.call_log import CallLog
from matrix.assistants.reading.reader import MALFORMED
from matrix.expect.observation import Turn
from matrix.language.errors import Inconclusive
from matrix.language.loose import mapping
from matrix.language.values import MISSING, as_text, parse_json, to_json
from matrix.results.format import ModelUse
from matrix.secrets.names import NAMED_AS_ONE
from matrix.wire.client import Reply
from matrix.wire.codings import Decoder
from matrix.wire.events import parser_for
from matrix.wire.listener import Answer, Incoming

CODECS: Final = (openai.CODEC, responses.CODEC, anthropic.CODEC, gemini.CODEC, gemini.AS_A_LIST)
_ASKS_NO_REPLY = re.compile(
    r"(?i)([/:](batch)?embed\w*|[/:]count_?tokens|/input_tokens|/moderations|/audio/\w+|/files|/cachedContents"
    r"|/conversations(/[^/]+(/items)?)?)/?$"
)
"""The other paths of the providers' APIs that we know."""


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
    document: dict[str, Any] = {}
    """Its body, if that is a JSON object."""
    foreign: bool = False
    """Its path is of no API that we know, so it may ask for a reply, in a way that we cannot read."""
    earlier: list["Exchange"] = []
    """Those that the provider kept, and that it goes on from."""
    unseen: dict[str, str] = {}
    """By subject, why the model reads text that cannot be searched."""
    attaches_unread: bool = False
    """It has a file that is not text, or that we did not see."""

    @property
    def path(self) -> str:
        """Without its query, which may hold a key."""
        return self.incoming.path.partition("?")[0]

    @property
    def texts(self) -> list[str]:
        """All that the model reads for it."""
        kept = (text for one in self.earlier for text in (*one.request.texts, *one.request.rest, *one.replied))
        return [*kept, *self.request.texts, *self.request.rest]

    @property
    def replied(self) -> list[str]:
        if not (self.codec and self.reply.ok):
            return []
        turn = self.heard().turn
        return list(filter(None, [turn.reply, *(as_text(call.arguments) for call in turn.calls)]))

    @property
    def sent(self) -> bytes:
        """All that it holds and goes on from, but for the headers and parameters that are named as credentials."""
        pairs = (pair.partition("=")[::2] for pair in self.incoming.path.partition("?")[2].split("&"))
        named = [*pairs, *self.incoming.headers.items()]
        plain = [f"{name}={value}" for name, value in named if not NAMED_AS_ONE.search(name)]
        head = "\n".join([self.path, *plain, *(text for one in self.earlier for text in one.replied)])
        return b"\n".join([head.encode(errors="replace"), *(one.body for one in self.earlier), self.body])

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
    codec = next((one for one in CODECS if one.path.search(incoming.path)), None)
    if not codec and (exchange.body or incoming.method == "POST") and not _ASKS_NO_REPLY.search(exchange.path):
        exchange.foreign = True
        exchange.calls_unseen = f"a request went to {exchange.path} of the model, whose replies cannot be read"
    try:
        if exchange.body:
            decoder = Decoder(incoming.headers)
            exchange.body = decoder.feed(exchange.body)
            decoder.finish()
            _read_body(exchange, codec)
    except Inconclusive as problem:
        exchange.unreadable = str(problem)
    except MALFORMED:
        exchange.unreadable = "its body is not the JSON that its path takes"
    return exchange


def _uploaded(media_type: str, body: bytes) -> Iterator[str]:
    for part in email.message_from_bytes(f"Content-Type: {media_type}\r\n\r\n".encode(errors="replace") + body).walk():
        if isinstance(data := part.get_payload(decode=True), bytes):
            text = data.decode(errors="replace")
            is_binary = "\ufffd" in text or "\0" in text or text.startswith("%PDF")
            yield f"{ATTACHMENT}of {len(data):,} bytes)" if is_binary else text


def _is_tokens(value: Any) -> bool:
    return isinstance(value, list) and any(type(item) is int or _is_tokens(item) for item in value[:1])


def _read_body(exchange: Exchange, codec: Codec | None) -> None:
    media_type = exchange.incoming.headers.get("content-type", "")
    if not codec and media_type.startswith("multipart/"):
        rest = list(_uploaded(media_type, exchange.body))
        exchange.request = Request([f"(an upload of {len(exchange.body):,} bytes)"], rest=rest)
    elif (document := parse_json(exchange.body.decode())) is MISSING:
        raise Inconclusive("its body is not JSON")
    else:
        request = codec.read(document, exchange.incoming.path) if codec else Request(list(parts_of(document)))
        exchange.codec, exchange.document = codec, mapping(document)
        exchange.request = replace(request, rest=rest_of(exchange.document, request))
    exchange.attaches_unread = any(text.startswith(ATTACHMENT) for text in exchange.texts)
    if any(_is_tokens(value) for key, value in exchange.document.items() if not key.startswith("stop")):
        exchange.unseen["token ids"] = (
            "a request to the model holds token ids in place of text, so it was not searched; have its client send text"
        )


def result_of(key: str, name: str, origin: Exchange, later: Sequence[Exchange], taken: set[int]) -> Result | None:
    """What a later request says that a call gave. One that came back under no id of ours is known by its name."""
    known = len(origin.request.results)
    later = sorted(later, key=lambda one: one.request.tools != origin.request.tools)  # another agent may reuse an id
    by_id = (one for exchange in later for one in reversed(exchange.request.results) if key and one.id == key)
    by_name = (one for exchange in later[:1] for one in exchange.request.results[known:] if one.name == name)
    found = next((one for results in (by_id, by_name) for one in results if id(one) not in taken), None)
    taken.add(id(found))
    return found


def result_in_text(name: str, origin: Exchange, later: Sequence[Exchange]) -> Result | None:
    """For an agent that tells the model of a result in a message: the last text that it added to the same talk."""
    before = origin.request
    for request in (one.request for one in later if one.codec and one.request.tools == before.tools):
        added = [part for part in request.parts if part not in before.parts]
        if added and len(request.parts) > len(before.parts) and request.parts[:1] == before.parts[:1]:
            return Result("", name, added[-1])
    return None
