"""Undoing a body's content codings as it arrives, within the limit on its size."""

import zlib
from collections.abc import Mapping
from typing import Final

from matrix.language.errors import Inconclusive
from matrix.language.values import BODY_LIMIT

TOO_LARGE: Final = "the body is larger than the limit of 32 MiB"
_LAYER_LIMIT: Final = 5


class _Inflater:
    def __init__(self) -> None:
        self._stream: zlib._Decompress | None = None
        self._room = BODY_LIMIT

    def feed(self, data: bytes) -> bytes:
        pieces = []
        try:
            while data:
                if self._stream is None or self._stream.eof:  # gzip may have several members
                    wrapped = data[0] == 0x1F or data[0] & 0x0F == 8
                    self._stream = zlib.decompressobj(47 if wrapped else -15)
                pieces.append(self._stream.decompress(data, self._room + 1))
                self._room -= len(pieces[-1])
                if self._room < 0:
                    raise Inconclusive(TOO_LARGE)
                data = self._stream.unused_data
        except zlib.error:
            raise Inconclusive("the compressed body is damaged") from None
        return b"".join(pieces)

    def finish(self) -> None:
        if self._stream and not self._stream.eof:
            raise Inconclusive("the compressed body broke off before its end")


def _listed(header: str) -> list[str]:
    if not header:
        return []
    return [name for part in header.lower().split(",") if (name := part.strip()) not in ("", "identity")]


class Decoder:
    def __init__(self, headers: Mapping[str, str]) -> None:
        codings = _listed(headers.get("content-encoding", ""))
        if len(codings) > _LAYER_LIMIT:
            raise Inconclusive(f"the body is encoded more than {_LAYER_LIMIT} times")
        for coding in codings:
            if coding not in ("gzip", "x-gzip", "deflate"):
                raise Inconclusive(f"the body is encoded as {coding}, which cannot be read; it was not asked for")
        self._layers = [_Inflater() for _ in codings]

    def feed(self, data: bytes) -> bytes:
        for layer in self._layers:
            data = layer.feed(data)
        return data

    def finish(self) -> None:
        for layer in self._layers:
            layer.finish()
