"""Standard output and error during a run. A reader that is slow or gone must neither hold up nor end the run."""

import contextlib
import io
import os
import queue
import select
import sys
import threading
from collections.abc import Iterator
from itertools import groupby
from typing import Final, TextIO

_BATCH_SECONDS: Final = 0.03

Pieces = queue.SimpleQueue[tuple[int, bytes] | None]


def open_closed_streams() -> None:
    """Else the next file to be opened would take the number of one, and get what is printed."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), number)
            setattr(sys, name, open(number, "w" if number else "r", closefd=False))  # noqa: SIM115


class _Queued(io.TextIOBase):
    def __init__(self, stream: TextIO, pieces: Pieces) -> None:
        self._number, self._encoding, self._is_terminal = stream.fileno(), stream.encoding, stream.isatty()
        self._pieces = pieces

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._encoding

    def write(self, text: str) -> int:
        self._pieces.put((self._number, text.encode(self._encoding, "backslashreplace")))
        return len(text)

    def isatty(self) -> bool:
        return self._is_terminal

    def fileno(self) -> int:
        return self._number


def _write(number: int, data: bytes) -> None:
    left = memoryview(data)
    with contextlib.suppress(OSError):  # nobody is reading, and the run folder must still be written
        while left:
            try:
                left = left[os.write(number, left) :]
            except BlockingIOError:
                select.select([], [number], [])


def _drain(pieces: Pieces, ended: threading.Event) -> None:
    while True:
        batch = [pieces.get()]
        while not pieces.empty():
            batch.append(pieces.get())
        for number, group in groupby(filter(None, batch), key=lambda piece: piece[0]):
            _write(number, b"".join(data for _, data in group))
        if None in batch:
            return
        ended.wait(_BATCH_SECONDS)


@contextlib.contextmanager
def queued_output() -> Iterator[None]:
    """What is printed meanwhile goes through a thread, and is all out by the end."""
    pieces, ended, streams = Pieces(), threading.Event(), (sys.stdout, sys.stderr)
    thread = threading.Thread(target=_drain, args=(pieces, ended), daemon=True)
    thread.start()
    sys.stdout, sys.stderr = (_Queued(stream, pieces) for stream in streams)
    try:
        yield
    finally:
        sys.stdout, sys.stderr = streams
        pieces.put(None)
        ended.set()
        thread.join()
