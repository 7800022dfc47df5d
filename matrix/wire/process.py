"""Child processes: each in its own group, with output of any size, and never left behind."""

import asyncio
import atexit
import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import IO, Final

from matrix.language.errors import Inconclusive
from matrix.language.values import BODY_LIMIT, MIB
from matrix.secrets.vault import Vault
from matrix.wire import descendants

_KEPT: Final = 128 * 1024
_WATCHDOG: Final = """
families=
while read -r leader family; do
  rest=; for f in $families; do [ "${f%%:*}" = "$leader" ] || rest="$rest $f"; done; families="$rest $family"
done
set -- $families
[ $# = 0 ] || "$0" -I "$SWEEP" "$@"
for f; do [ "${f##*:}" = gone ] || kill -s KILL -- "-${f%%:*}"; done
"""


class Output:
    """What a process printed. Past the limit only the start and the end are kept; the rest is scanned as it goes."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self.data = bytearray()
        self.dropped = 0
        self.found: dict[str, str] = {}
        """The secrets in what was dropped, each with its line."""
        self.on_data: Callable[[], None] | None = None

    def feed(self, chunk: bytes) -> None:
        self.data += chunk
        if len(self.data) > BODY_LIMIT or (self.dropped and len(self.data) > 4 * (MIB + self._vault.reach)):
            self.found = self._vault.locate(self.data) | self.found
            kept = _KEPT + self._vault.reach
            self.dropped += max(0, len(self.data) - 2 * kept)
            del self.data[kept:-kept]
        if self.on_data:
            self.on_data()

    def text(self) -> str:
        if self.dropped:
            raise Inconclusive("the output is over the limit of 32 MiB, so it cannot be compared")
        return self.data.decode("utf-8", "replace")


def _encoded(text: str) -> bytes:
    """In the locale's encoding, or in UTF-8 where that has no way to write it."""
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:
        return text.encode(errors="surrogateescape")


@cache
def _watchdog() -> IO[bytes]:
    """A shell that ends the families still listed with it when its input closes, as it does if matrix is killed."""
    shell = subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, sys.executable],
        env={**os.environ, "SWEEP": descendants.__file__},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )
    atexit.register(shell.communicate)
    assert shell.stdin
    return shell.stdin


def _tell_watchdog(leader: int, entry: str) -> None:
    """Replace what is listed for a leader. An empty entry takes it off the list."""
    with contextlib.suppress(OSError, ValueError):
        _watchdog().write(f"{leader} {entry}\n".encode())


class Process:
    def __init__(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        stdin: bytes | None,
        stdout: Output,
        stderr: Output,
        pass_fds: Sequence[int] = (),
    ) -> None:
        """Start it. With `stdin` of None, standard input is closed; else it stays open until `close_input`."""
        _watchdog()  # before the mark is set, which it must not carry
        mark = descendants.new_mark()
        try:
            with descendants.SYSTEM.marking(mark) as marked:
                self._child = subprocess.Popen(
                    [_encoded(word) for word in argv],
                    cwd=cwd,
                    env={_encoded(name): _encoded(value) for name, value in {**env, **marked}.items()},
                    stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT if stderr is stdout else subprocess.PIPE,
                    bufsize=0,
                    start_new_session=True,
                    pass_fds=pass_fds,
                )
        except OSError as error:
            cause = error.strerror if cwd.is_dir() else f"there is no folder {cwd}"
            raise Inconclusive(f"`{argv[0]}` could not be started: {cause}") from None
        except ValueError:
            cause = "its arguments or `env` hold a NUL byte or broken Unicode"
            raise Inconclusive(f"`{argv[0]}` could not be started: {cause}") from None
        self._family, self._ended = descendants.Family(self._child.pid, mark), False
        _tell_watchdog(self._child.pid, f"{self._child.pid}:{mark}")
        self._loop = asyncio.get_running_loop()
        self._pipes = {pipe: out for pipe, out in ((self._child.stdout, stdout), (self._child.stderr, stderr)) if pipe}
        self._quiet = self._loop.create_future()
        self._input, self._last_input = bytearray(), False
        self.exited: asyncio.Future[int] = self._loop.create_future()
        for pipe in self._pipes:
            os.set_blocking(pipe.fileno(), False)
            self._loop.add_reader(pipe, self._read, pipe)
        if self._child.stdin:
            os.set_blocking(self._child.stdin.fileno(), False)
            self.write(stdin or b"")
        threading.Thread(target=self._wait, daemon=True).start()

    def _wait(self) -> None:
        code = self._child.wait()
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._on_exit, code)

    def _on_exit(self, code: int) -> None:
        if not self._ended:
            _tell_watchdog(self._child.pid, f"{self._child.pid}:{self._family.mark}:gone")
        self.exited.set_result(code)

    def _read(self, pipe: IO[bytes]) -> bool:
        try:
            chunk = os.read(pipe.fileno(), MIB)
        except BlockingIOError:
            return False
        if chunk:
            self._pipes[pipe].feed(chunk)
        else:
            self._close(pipe)
        return bool(chunk)

    def _close(self, pipe: IO[bytes]) -> None:
        self._loop.remove_reader(pipe)
        pipe.close()
        del self._pipes[pipe]
        if not self._pipes:
            self._quiet.set_result(None)

    def write(self, data: bytes) -> None:
        self._input += data
        self._flush()

    def close_input(self) -> None:
        self._last_input = True
        self._flush()

    def _flush(self) -> None:
        if not (pipe := self._child.stdin) or pipe.closed:
            return
        try:
            del self._input[: os.write(pipe.fileno(), self._input)]
        except BlockingIOError:
            pass
        except OSError:  # it does not read its input
            self._input.clear()
        if self._input:
            return self._loop.add_writer(pipe, self._flush)
        self._loop.remove_writer(pipe)
        if self._last_input:
            pipe.close()

    def drain(self) -> None:
        """Take in all that has been printed by now."""
        for pipe in list(self._pipes):
            for _ in range(64):
                if not self._read(pipe):
                    break

    @property
    def code(self) -> int | None:
        return self._child.poll()

    def _running(self) -> set[int]:
        return self._family.members(leader_gone=self.code is not None)

    async def end(self, grace: float = 1.0) -> None:
        """End it and all that it started: first by asking, then by force."""
        clean = False
        try:
            if self.exited.done() and self._pipes:  # a `tee` behind it may still be writing
                await asyncio.wait([self._quiet], timeout=0.2)
            running, deadline = self._running(), self._loop.time() + grace
            self._family.ask_to_end(running)
            while running and self._loop.time() < deadline:
                await asyncio.sleep(0.01)
                running = {pid for pid in running if descendants.SYSTEM.parent(pid) is not None} or self._running()
            clean = not running
        finally:
            if not clean:
                self._family.kill(leader_gone=self.code is not None)
            if self.code is None:  # where processes cannot be listed, there is still its group
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._child.pid, signal.SIGKILL)
            self._ended = True
            _tell_watchdog(self._child.pid, "")
            self.drain()
            for pipe in list(self._pipes):
                self._close(pipe)
            self._input.clear()
            self.close_input()
        if not self.exited.done():
            await asyncio.wait([self.exited], timeout=2)
