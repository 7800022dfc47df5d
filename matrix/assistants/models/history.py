"""What a provider keeps between requests: responses, conversations, uploads and caches. A request names them by id."""

from collections.abc import Iterator
from typing import Any, Final

from matrix.assistants.models.exchange import Exchange
from matrix.language.loose import mapping
from matrix.language.values import to_json

_CONTINUED: Final = ("previous_response_id", "previous_interaction_id", "cachedContent", "cached_content")
_FILES: Final = ("file_id", "fileUri", "file_uri")


def _named_in(value: Any) -> Iterator[tuple[str, str]]:
    """The files and the items of earlier responses, each with the key that names it."""
    if isinstance(value, list):
        for item in value:
            yield from _named_in(item)
    elif isinstance(value, dict):
        if value.get("type") == "item_reference" or value.keys() == {"id"}:
            yield "item_reference", str(value.get("id"))
        yield from ((key, value[key]) for key in _FILES if isinstance(value.get(key), str))
        for key in ("content", "parts", "output", "file", "source", "fileData", "file_data"):
            yield from _named_in(value.get(key))


def _references(body: dict[str, Any]) -> dict[str, str]:
    """The key that names each id."""
    found = {body[key]: key for key in _CONTINUED if body.get(key) and isinstance(body[key], str)}
    lists = [body[key] for key in ("input", "messages", "contents", "items") if isinstance(body.get(key), list)]
    return found | {name: key for key, name in _named_in(lists)}


def _conversation(exchange: Exchange) -> str | None:
    named = exchange.document.get("conversation")
    named = mapping(named).get("id", named) or exchange.path.partition("/conversations/")[2].partition("/")[0]
    return named if named and isinstance(named, str) else None


class History:
    def __init__(self) -> None:
        self._kept: list[tuple[Exchange, set[str | None]]] = []
        """Each with the ids that it named itself, which its reply may echo."""

    def recall(self, exchange: Exchange) -> None:
        """Give a request all that came before it, and keep it for those that follow."""
        references, conversation = _references(exchange.document), _conversation(exchange)
        before = [one for one, named in self._kept if conversation in named] if conversation else []
        for name, key in (references | ({conversation: "conversation"} if conversation else {})).items():
            quoted = to_json(name).encode(errors="replace")
            makers = [one for one, named in self._kept if name not in named and quoted in one.reply.body]
            before += makers
            if not makers and key in _FILES:
                exchange.attaches_unread = True
            elif not makers:
                exchange.unseen[key] = (
                    f"a request to the model goes on from a `{key}` that did not pass through this run, "
                    "so what came before it was not searched"
                )
        exchange.earlier = list(dict.fromkeys(each for one in before for each in (*one.earlier, one)))
        for one in before:
            exchange.unseen |= one.unseen
            exchange.attaches_unread |= one.attaches_unread
        if exchange.incoming.method == "POST" and not (exchange.codec and exchange.codec.name != "responses"):
            self._kept.append((exchange, {*references, conversation}))
