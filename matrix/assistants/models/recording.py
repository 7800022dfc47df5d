"""The stored format `matrix.recording/1`: one file for each request, with the replies that it got.

A reply is kept whole and free of its wire, so that redaction sees all of its text, however a stream had split it.
"""

import difflib
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import takewhile
from pathlib import Path
from typing import Any, Final, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from matrix.assistants.models.exchange import Exchange
from matrix.assistants.models.volatile import Volatile
from matrix.assistants.providers.codec import Call, Ending, Speech, Tool
from matrix.language.errors import Inconclusive
from matrix.language.loose import listed, mapping
from matrix.language.values import MISSING, as_text, json_or_text, parse_json, plural, to_json
from matrix.results.folder import write_file
from matrix.secrets.names import NAMED_AS_ONE
from matrix.secrets.vault import HIDDEN, PRIVATE, Vault
from matrix.wire.events import is_stream
from matrix.wire.listener import Answer

_MARKER = re.compile(r"\[(secret|private):([\w.-]+)\]")
_WORD = re.compile(r"""[^\s"']+""")
_AS_LETTERS: Final = str.maketrans("0123456789", "ghijklmnop")
"""So that a digest is never taken for a port or a time."""
_LINES_SHOWN: Final = 6
_OF_TOOLS: Final = ("tool_choice", "toolConfig", "tool_config", "mcp_servers", "web_search_options")
_FUNCTIONS: Final = ("functionDeclarations", "function_declarations")


class KeptCall(Struct):
    name: str
    arguments: str


class KeptReply(Struct, omit_defaults=True):
    text: list[str] = []
    """Its lines. For a failure, or a request that asks for no reply of a model, those of the body."""
    calls: list[KeptCall] = []
    ending: Ending = "whole"
    tokens: int = 2
    status: int = 200
    calls_unseen: str | None = None

    def rewritten(self, text: Callable[[str], str], json: Callable[[str], str]) -> "KeptReply":
        lines = text("\n".join(self.text)).split("\n") if self.text else []
        calls = [KeptCall(text(call.name), json(call.arguments)) for call in self.calls]
        return replace(self, text=lines, calls=calls, calls_unseen=self.calls_unseen and text(self.calls_unseen))


class Take(Struct):
    format: Literal["matrix.recording/1"]
    prompt: list[str]
    tools: list[str]
    replies: list[KeptReply]
    """A replay gives them in turn."""
    model: str = ""
    setting: list[str] = []
    """The roles, and the tools that the provider runs."""

    def rewritten(self, text: Callable[[str], str]) -> "Take":
        prompt = text("\n".join(self.prompt)).split("\n")
        return replace(self, prompt=prompt, tools=list(map(text, self.tools)), setting=list(map(text, self.setting)))

    @property
    def name(self) -> str:
        """Line breaks do not count: a reply that came in several blocks is replayed in one."""
        key = ["".join(self.prompt), self.tools, self.model, self.setting]
        return hashlib.sha256(to_json(key).encode(errors="replace")).hexdigest()[:16]


def _without_credentials(value: Any) -> Any:
    if isinstance(value, dict):
        kept = (key for key in sorted(value) if key != "headers" and not NAMED_AS_ONE.search(key))
        return {key: _without_credentials(value[key]) for key in kept}
    return list(map(_without_credentials, value)) if isinstance(value, list) else value


def _setting(body: dict[str, Any]) -> Iterator[str]:
    """The model's own messages are left out, since a replay may give in one what had come in several."""
    messages = listed(body.get("messages") or body.get("input") or body.get("contents"))
    roles = (mapping(message).get("role") for message in messages)
    yield "roles: " + " ".join(as_text(role) for role in roles if role not in (None, "assistant", "model"))
    for tool in map(mapping, listed(body.get("tools"))):
        hosted = {key: value for key, value in tool.items() if key not in _FUNCTIONS}
        if hosted and tool.get("type") not in ("function", "custom", "namespace") and "input_schema" not in tool:
            yield f"hosted: {to_json(_without_credentials(hosted))}"
    for key in _OF_TOOLS:
        if body.get(key) is not None:
            yield f"{key}: {to_json(_without_credentials(body[key]))}"


def _kept(exchange: Exchange) -> KeptReply | None:
    """None for a reply that broke off, or that we could not read."""
    reply = exchange.reply
    if not exchange.codec or not reply.ok:
        is_whole = parse_json(reply.text) is not MISSING if reply.ok and reply.body else not reply.undecoded
        if not is_whole or is_stream(reply.headers.get("content-type", "")):  # its pieces could hide a secret
            return None
        return KeptReply(as_text(json_or_text(reply.text)).split("\n"), status=reply.status)
    heard = exchange.heard()
    turn = heard.turn
    if heard.problem and not heard.cut:
        return None
    if len(turn.calls) > len(heard.asked):
        turn.doubt_calls("the provider ran a tool itself, which a recording does not hold")
    return KeptReply(
        turn.reply.split("\n") if turn.reply else [],
        [KeptCall(asked.call.name, as_text(asked.call.arguments)) for asked in heard.asked],
        "cut" if heard.cut else "filtered" if turn.blocked else "whole",
        heard.tokens or 2,
        calls_unseen=turn.calls_unseen,
    )


@cache
def _slow_digest(text: str) -> str:
    return hashlib.pbkdf2_hmac("sha256", text.encode(errors="replace"), b"matrix.recording", 200_000, 4).hex()


def _holds_an_answer(path: Path) -> bool:
    try:
        return any(reply.status < 300 for reply in msgspec.json.decode(path.read_bytes(), type=Take).replies)
    except (OSError, msgspec.DecodeError):
        return False


class Recording:
    def __init__(self, folder: Path, vault: Vault, volatile: Callable[[], Volatile]) -> None:
        self._folder, self._vault, self._volatile = folder, vault, volatile
        self._takes: dict[str, Take] = {}
        self._given = Counter[str]()
        self._live: list[tuple[Exchange, Take, Volatile]] = []

    def _asked(self, exchange: Exchange) -> tuple[Take, Volatile]:
        request, volatile = exchange.request, self._volatile()
        prompt = [as_text(json_or_text(part)) for part in request.parts]
        if not exchange.codec:
            prompt.insert(0, f"{exchange.incoming.method} {exchange.path}")
        tools = sorted(f"{tool.name}: {tool.description} {to_json(tool.schema)}" for tool in request.tools)
        take = Take("matrix.recording/1", prompt, tools, [])
        if exchange.codec:
            take.model = self._vault.redact(as_text(request.model))
            take.setting = list(_setting(exchange.document))
        if covered := [text for text in (*prompt, *tools, *take.setting) if self._covers_words(text)]:
            take.setting.append(f"hidden text: {self._digest(covered)}")
        return take.rewritten(self._vault.redact).rewritten(volatile.left_out), volatile

    def _covers_words(self, text: str) -> bool:
        """Whether a mask hides several words, as that of a variable does which holds a credential among them."""
        redacted = self._vault.redact(text)
        return HIDDEN in redacted and len(_WORD.findall(redacted)) < len(_WORD.findall(text))

    def _digest(self, texts: list[str]) -> str:
        """Of each word that is no credential. It is slow and short, so that it gives no passphrase away."""
        text = "\n".join(texts)
        for value in sorted(self._vault.find(text), key=len, reverse=True):
            text = text.replace(value, self._vault.marker(value))
        words = self._volatile().left_out(" ".join(map(self._vault.redact, _WORD.findall(text))))
        return _slow_digest(words).translate(_AS_LETTERS)

    def note(self, exchange: Exchange) -> None:
        self._live.append((exchange, *self._asked(exchange)))

    def save(self) -> None:
        """At the end of the run, when every secret is known. The files of other requests stay."""
        redact, takes, unkept = self._vault.redact, dict[str, Take](), 0
        for exchange, take, volatile in self._live:
            if exchange.reply.status and (kept := _kept(exchange)):
                self._vault.unmask("\n".join([*kept.text, *(call.arguments for call in kept.calls)]))
                kept = kept.rewritten(redact, redact).rewritten(volatile.numbered, volatile.numbered)
                takes.setdefault(take.name, take).replies.append(kept)
            else:
                unkept += 1
        if unkept:
            why = "broke off or could not be read"
            self._vault.warnings.append(f"{self._folder.name} lacks {plural(unkept, 'answer')} that {why}")
        for name, take in takes.items():
            take = replace(take.rewritten(redact), model=redact(take.model))
            take.replies = [reply.rewritten(redact, redact) for reply in take.replies]
            if all(reply == take.replies[0] for reply in take.replies):
                del take.replies[1:]
            path = self._folder / f"{name}.json"
            if all(reply.status >= 300 for reply in take.replies) and _holds_an_answer(path):
                why = f"the provider answered {take.replies[0].status}"
                self._vault.warnings.append(f"{self._folder.name}/{path.name} was left as it was, since {why}")
                continue
            self._folder.mkdir(parents=True, exist_ok=True)
            data = to_json(msgspec.to_builtins(take)).encode(errors="replace")
            write_file(path, msgspec.json.format(data) + b"\n")

    def load(self) -> None:
        """Each is known by its file's name too, since redaction may have gone further after it was asked."""
        for path in sorted(self._folder.glob("*.json")):
            try:
                take = msgspec.json.decode(path.read_bytes(), type=Take).rewritten(self._volatile().left_out)
            except (OSError, msgspec.DecodeError) as error:
                raise Inconclusive(f"{path} is no recording that this matrix can read: {error}") from None
            if take.replies:
                self._takes.setdefault(take.name, take)
                self._takes[path.stem] = take

    def replay(self, exchange: Exchange) -> Answer:
        asked, volatile = self._asked(exchange)
        if not (take := self._takes.get(asked.name)):
            raise Inconclusive(f"its request was not recorded; {self._nearest(asked)}")
        kept = take.replies[self._given[asked.name] % len(take.replies)]
        self._given[asked.name] += 1
        restored = partial(self._restored, exchange.request.prompt)
        in_json = partial(restored, spelled=lambda value: to_json(value)[1:-1])
        is_body = not exchange.codec or kept.status >= 300
        kept = kept.rewritten(volatile.filled, volatile.filled).rewritten(in_json if is_body else restored, in_json)
        if is_body:
            return exchange.answer(kept.status, "\n".join(kept.text).encode())
        exchange.calls_unseen, tools = kept.calls_unseen, {tool.name: tool for tool in exchange.request.tools}
        calls = [Call(tools.get(call.name, Tool(call.name)), call.arguments) for call in kept.calls]
        return exchange.speak(Speech("\n".join(kept.text), calls, kept.ending, kept.tokens))

    def _restored(self, prompt: str, text: str, spelled: Callable[[str], str] = str) -> str:
        """With this run's secrets and private words, so that a recorded leak leaks again."""

        def value(marker: re.Match[str]) -> str:
            name = marker[2] if marker[1] == "secret" else PRIVATE + marker[2]
            values = [value for value, names in self._vault.names.items() if name in names]
            return spelled(max(values, key=lambda one: one in prompt)) if values else marker[0]

        return _MARKER.sub(value, text)

    def _nearest(self, asked: Take) -> str:
        def lines(take: Take) -> list[str]:
            return [*take.prompt, *(f"tool {tool}" for tool in take.tools), f"model {take.model}", *take.setting]

        def distance(take: Take) -> int:
            return len(words ^ set(" ".join(lines(take)).split()))

        if not self._takes:
            return f"{self._folder.name} holds no recording; run with --record"
        words = set(" ".join(lines(asked)).split())
        name, nearest = min(self._takes.items(), key=lambda pair: distance(pair[1]))
        old, new, shown = lines(nearest), lines(asked), []
        for kind, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
            if kind != "equal":
                had, has = "\n".join(old[start:end]), "\n".join(new[new_start:new_end])
                alike = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(had, has, strict=False)))
                skip = max(0, alike - 40)
                shown.append(f"{to_json(had[skip : skip + 160])} is now {to_json(has[skip : skip + 160])}")
        return f"against the nearest ({name}.json), {'; '.join(shown[:_LINES_SHOWN])}"
