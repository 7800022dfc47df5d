"""Finding what a child process started, even in another process group or session, and after its parent has gone.

A child's descendants are the processes in its session, those that carry its mark, and the children of either. On Linux
the mark is a resource limit that the kernel no longer enforces: every descendant inherits it, no other process can, and
unlike the environment it survives `env -i` and a daemon that rewrites its title. Elsewhere it is in the environment.

The watchdog runs this file as a script once matrix has been killed, so it imports nothing of matrix.
"""

import contextlib
import os
import resource
import signal
import sys
from collections.abc import Iterator
from typing import Final, NamedTuple

_RLIMIT_LOCKS: Final = 10
_VARIABLE: Final = "MATRIX_ANCESTORS"
_ROUNDS: Final = 20


def new_mark() -> int:
    return 1 << 62 | int.from_bytes(os.urandom(7))


class Linux:
    @contextlib.contextmanager
    def marking(self, mark: int) -> Iterator[dict[str, str]]:
        """Mark the process that is started meanwhile. Gives what to add to its environment."""
        before = resource.getrlimit(_RLIMIT_LOCKS)
        with contextlib.suppress(ValueError, OSError):  # under a hard limit, sessions and parents are all there is
            resource.setrlimit(_RLIMIT_LOCKS, (mark, before[1]))
        try:
            yield {}
        finally:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(_RLIMIT_LOCKS, before)

    def pids(self) -> list[int]:
        try:
            return [int(name) for name in os.listdir("/proc") if name.isdigit()]
        except OSError:
            return []

    def has_mark(self, pid: int, mark: int) -> bool:
        return sys.platform == "linux" and resource.prlimit(pid, _RLIMIT_LOCKS)[0] == mark

    def parent(self, pid: int) -> int | None:
        """None for one that has ended."""
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                state, parent = file.read().rpartition(b")")[2].split()[:2]
        except (OSError, ValueError):
            return None
        return None if state == b"Z" else int(parent)


class Portable:
    @contextlib.contextmanager
    def marking(self, mark: int) -> Iterator[dict[str, str]]:
        yield {_VARIABLE: f"{os.environ.get(_VARIABLE, '')} {mark}".strip()}

    def pids(self) -> list[int]:
        import psutil

        return list(psutil.pids())

    def has_mark(self, pid: int, mark: int) -> bool:
        import psutil

        try:
            return str(mark) in psutil.Process(pid).environ().get(_VARIABLE, "").split()
        except psutil.Error:
            return False

    def parent(self, pid: int) -> int | None:
        import psutil

        try:
            process = psutil.Process(pid)
            return None if process.status() == psutil.STATUS_ZOMBIE else int(process.ppid())
        except psutil.Error:
            return None


SYSTEM: Final = Linux() if sys.platform == "linux" else Portable()


class Family(NamedTuple):
    """A child that leads its own session, and all that it started."""

    leader: int
    mark: int
    system: Linux | Portable = SYSTEM

    def _belongs(self, pid: int, session: int | None) -> bool:
        try:
            return os.getsid(pid) == session or self.system.has_mark(pid, self.mark)
        except OSError:  # it has ended, or is another user's
            return False

    def members(self, leader_gone: bool) -> set[int]:
        """Those that are running. Once the leader is gone, a session with its id is a stranger's."""
        pids = self.system.pids()
        session = None if leader_gone and self.leader in pids else self.leader
        found = {pid for pid in pids if self._belongs(pid, session)} - {os.getpid()}
        if not found:
            return found
        parents = {pid: parent for pid in pids if (parent := self.system.parent(pid)) is not None}
        while children := {pid for pid, parent in parents.items() if parent in found} - found:
            found |= children
        return found & parents.keys()

    def ask_to_end(self, members: set[int]) -> None:
        """By groups, the leader's first: a shell whose child ended before it heard would leave without its trap."""
        groups = set()
        for pid in members:
            with contextlib.suppress(OSError):
                if os.getsid(pid) != os.getsid(0):  # so the session, and each group in it, is the family's own
                    groups.add(os.getpgid(pid))
        for group in sorted(groups, key=lambda group: group != self.leader):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.SIGTERM)

    def kill(self, leader_gone: bool) -> None:
        """Stop them all first, so that none starts another, or loses the parent that it is known by."""
        stopped: set[int] = set()
        for _ in range(_ROUNDS):
            if not (fresh := self.members(leader_gone) - stopped):
                break
            _send(fresh, signal.SIGSTOP)
            stopped |= fresh
        _send(stopped, signal.SIGKILL)


def _send(pids: set[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


if __name__ == "__main__":
    for word in sys.argv[1:]:  # LEADER:MARK, with `:gone` after it if the leader had ended
        leader, mark, *gone = word.split(":")
        Family(int(leader), int(mark)).kill(leader_gone=bool(gone))
