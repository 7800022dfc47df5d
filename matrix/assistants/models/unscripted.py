"""What the stand-in answers where there is no script and no `forward`: the least that keeps an application going."""

import base64
import hashlib
import math
import re
import struct
from typing import Any, Final

from matrix.assistants.models.arguments import least
from matrix.assistants.models.exchange import Exchange
from matrix.assistants.providers.codec import Call, Speech, new_id, parts_of
from matrix.language.loose import listed, mapping
from matrix.language.values import as_text, to_json
from matrix.wire.listener import Answer

_DIMENSIONS: Final = {"3-large": 3072, "gemini-embedding": 3072, "embedding-004": 768}
"""Of the models that do not give 1,536 by default. A vector store refuses any other length."""
_MOST_DIMENSIONS: Final = 16_384


def _wanted_schema(body: dict[str, Any]) -> dict[str, Any] | None:
    """That of the structured output which a request asks for, on any of the wires."""
    holders = (mapping(body.get(key)).get("format") for key in ("text", "output_config"))
    for wanted in map(mapping, (body.get("response_format"), body.get("output_format"), *holders)):
        if wanted.get("type") in ("json_schema", "json_object"):
            return mapping(mapping(wanted.get("json_schema", wanted)).get("schema"))
    config = mapping(body.get("generationConfig") or body.get("generation_config"))
    config = {key.replace("_", "").lower(): value for key, value in config.items()}
    if config.get("responsemimetype") == "application/json":
        return mapping(config.get("responsejsonschema") or config.get("responseschema"))
    return None


def _forces_a_call(body: dict[str, Any]) -> bool:
    choice, config = body.get("tool_choice"), mapping(mapping(body.get("toolConfig")).get("functionCallingConfig"))
    return mapping(choice).get("type", choice) in ("required", "any", "tool", "function") or config.get("mode") == "ANY"


def speech(exchange: Exchange, text: str | None = None) -> Speech:
    """`OK.`, or `text`, in the shape that the request asks for. Forcing its only tool is one way to ask."""
    request = exchange.request
    if (schema := _wanted_schema(exchange.document)) is not None:
        return Speech(to_json(least(schema, text or "")))
    if len(request.tools) == 1 and not request.results and _forces_a_call(exchange.document):
        return Speech(calls=[Call(request.tools[0], to_json(least(request.tools[0].schema, text or "")))])
    return Speech(text or "OK.")


def _vector(text: str, asked: Any, model: str) -> list[float]:
    """Texts that share words are near each other, so a search finds something."""
    usual = next((size for name, size in _DIMENSIONS.items() if name in model), 1536)
    values = [0.0] * (asked if type(asked) is int and 0 < asked <= _MOST_DIMENSIONS else usual)
    for word in (*re.findall(r"\w+", text.lower()), f" {text}"):
        number = int.from_bytes(hashlib.sha256(word.encode(errors="replace")).digest()[:8])
        values[number % len(values)] += 1 + (number >> 48) / 2**18
    length = math.hypot(*values)
    return [value / length for value in values]


def _embeddings(body: dict[str, Any]) -> dict[str, Any]:
    given, model, data = listed(body.get("input")), as_text(body.get("model", "")), []
    for index, text in enumerate([given] if given and type(given[0]) is int else given):
        vector = _vector(as_text(text), body.get("dimensions"), model)
        packed = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
        embedding = packed if body.get("encoding_format") == "base64" else vector
        data.append({"object": "embedding", "index": index, "embedding": embedding})
    return {"object": "list", "data": data, "model": model, "usage": {"prompt_tokens": 1, "total_tokens": 1}}


def _geminis_embedding(asked: dict[str, Any], path: str) -> dict[str, Any]:
    text = "\n".join(map(as_text, parts_of(asked.get("content"))))
    return {"values": _vector(text, asked.get("outputDimensionality"), path)}


def answer(exchange: Exchange) -> Answer:
    body, path = exchange.document, exchange.path.rstrip("/")
    if exchange.codec:
        return exchange.speak(speech(exchange))
    if exchange.incoming.method in ("GET", "HEAD"):
        return exchange.answer(200, {"object": "list", "data": [], "models": []})
    if path.endswith("/embeddings"):
        return exchange.answer(200, _embeddings(body))
    if path.endswith(":embedContent"):
        return exchange.answer(200, {"embedding": _geminis_embedding(body, path)})
    if path.endswith(":batchEmbedContents"):
        each = [_geminis_embedding(mapping(one), path) for one in listed(body.get("requests"))]
        return exchange.answer(200, {"embeddings": each})
    if path.endswith((":countTokens", "/count_tokens", "/input_tokens")):
        return exchange.answer(200, {"totalTokens" if ":" in path else "input_tokens": len(exchange.body) // 4})
    if path.endswith("/conversations"):
        return exchange.answer(200, {"id": new_id("conv"), "object": "conversation", "created_at": 0, "metadata": {}})
    if path.endswith("/items"):
        return exchange.answer(200, {"object": "list", "data": [], "has_more": False})
    if path.endswith("/files"):
        return exchange.answer(200, {"id": new_id("file"), "object": "file", "status": "processed"})
    return exchange.fail(404, "Only a model with `forward` serves this path.")
