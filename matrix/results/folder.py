"""Writing the run folder."""

import base64
import contextlib
import fcntl
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Final

import msgspec

from matrix.language.errors import Unwritable, UsageError
from matrix.results.format import Results, RowResult

RESULTS: Final = "results.json"
REPORT: Final = "report.md"
JUNIT: Final = "junit.xml"
JOURNAL: Final = "journal.jsonl"
PROOF: Final = "proof.dsse.json"


def screenshot_name(row: object, step: object) -> str:
    return f"matrix-screenshot-{row}-{step}.png"


def _staged(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def _stage(path: Path, pieces: Iterable[str | bytes]) -> str:
    """Write a file under another name, and give its SHA-256."""
    digest = hashlib.sha256()
    try:
        with _staged(path).open("wb") as file:
            for piece in pieces:
                file.write(data := piece.encode(errors="replace") if isinstance(piece, str) else piece)
                digest.update(data)
    except OSError as error:
        with contextlib.suppress(OSError):
            _staged(path).unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None
    return digest.hexdigest()


def write_file(path: Path, content: str | bytes) -> None:
    """All of it or none: a reader never finds half a file."""
    _stage(path, [content])
    _staged(path).replace(path)


def _json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except (TypeError, UnicodeEncodeError):  # a number that keeps its spelling, or half of a surrogate pair
        return json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace")


def _journal_lines(head: Results, rows: Iterable[RowResult]) -> Iterator[bytes]:
    yield _json(head) + b"\n"
    yield from (_json(row) + b"\n" for row in rows)


def _results_text(found: Results) -> Iterator[str | bytes]:
    """A row a line."""
    head = {key: value for key, value in found.items() if key != "tests"}
    yield json.dumps(head, ensure_ascii=False, indent=1).removesuffix("\n}") + ',\n "tests": ['
    for number, row in enumerate(found["tests"]):
        yield (b",\n  " if number else b"\n  ") + msgspec.json.format(_json(row), indent=0)
    yield "\n ]\n}\n"


class RunFolder:
    def __init__(self, path: Path, latest: bool = False) -> None:
        """With `latest`, a link of that name beside the folder points at it."""
        self.path, self._latest = path, latest
        self._journal: IO[bytes] | None = None
        self._lock: int | None = None
        self._own: tuple[str, ...] = (REPORT, JUNIT, RESULTS, PROOF, JOURNAL)

    @classmethod
    def choose(cls, out: Path | None, root: Path, run_id: str) -> "RunFolder":
        return cls(out) if out else cls(root / "reports" / run_id, latest=True)

    def _unwritable(self, error: OSError) -> Unwritable:
        return Unwritable(f"the run folder {self.path} could not be written: {error.strerror}")

    def claim(self, *names: str) -> None:
        """Called before anything can go wrong, so that an earlier pass cannot be taken for this call's.

        It removes what an earlier run wrote here (or else just `names`), and keeps other runs out.
        """
        self._own = names or self._own
        if self.path.is_file():
            raise UsageError(f"{self.path} is a file, so it cannot be used as the run folder")
        self._point_latest()
        if self._lock is not None or not self.path.is_dir():
            return
        try:
            self._lock = os.open(self.path, os.O_RDONLY)
            self._take_lock(self._lock)
            pictures = self.path.glob(screenshot_name("*", "*")) if RESULTS in self._own else ()
            for path in (*(self.path / name for name in self._own), *pictures):
                path.unlink(missing_ok=True)
        except OSError as error:
            raise self._unwritable(error) from None

    def _take_lock(self, descriptor: int) -> None:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another run is writing to {self.path}; wait for it, or choose another --out") from None
        except OSError:  # a file system without locks
            pass

    def _point_latest(self) -> None:
        if self._latest and self.path.parent.is_dir():
            self._latest, link = False, self.path.with_name(f".latest-{self.path.name}")
            with contextlib.suppress(OSError):  # a file system without links, or a real folder of that name
                try:
                    link.symlink_to(self.path.name)
                    link.replace(self.path.with_name("latest"))
                finally:
                    link.unlink(missing_ok=True)

    def create(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self._unwritable(error) from None
        self.claim(*self._own)

    def begin(self, draft: Results) -> None:
        """The journal's first line is the run with no row ended; each later line is one row's result."""
        self.create()
        try:
            self._rewrite_journal(draft, [])
        except OSError as error:
            raise self._unwritable(error) from None

    def _rewrite_journal(self, head: Results, rows: Iterable[RowResult]) -> None:
        self._close_journal()
        _stage(self.path / JOURNAL, _journal_lines(head, rows))
        _staged(self.path / JOURNAL).replace(self.path / JOURNAL)
        self._journal = (self.path / JOURNAL).open("ab", buffering=0)

    def _close_journal(self) -> None:
        if self._journal:
            self._journal.close()
            self._journal = None

    def append(self, rows: Iterable[RowResult]) -> None:
        """On a full disk the journal stops here, the run goes on, and `finish` tries again."""
        lines = b"".join([_json(row) + b"\n" for row in rows])
        try:
            if self._journal and self._journal.write(lines) != len(lines):
                self._close_journal()
        except OSError:
            self._close_journal()

    def journal_text(self) -> bytes:
        with contextlib.suppress(OSError):
            return (self.path / JOURNAL).read_bytes()
        return b""

    def replace_journal(self, head: Results, rows: Iterable[RowResult]) -> None:
        """For a secret that was learnt after it had been written. If that fails, there is no journal."""
        try:
            self._rewrite_journal(head, rows)
        except OSError:
            with contextlib.suppress(OSError):
                (self.path / JOURNAL).unlink()

    def finish(
        self,
        found: Results,
        reports: Mapping[str, str],
        sign: Callable[[Mapping[str, str]], str] | None = None,
    ) -> None:
        """`reports` are the rendered ones, by file name. `sign` gives the proof, from the digests of the files.

        Nothing takes its name until all is written, and `report.md` takes it last, so it never stands alone.
        """
        self.replace_journal({**found, "tests": []}, found["tests"])
        self._close_journal()
        names = [PROOF, RESULTS, JUNIT, REPORT] if sign else [RESULTS, JUNIT, REPORT]
        try:
            for row in found["tests"]:
                for number, step in enumerate(row["steps"], 1):
                    if "screenshot" in step:
                        write_file(
                            self.path / screenshot_name(row["order"], number), base64.b64decode(step["screenshot"])
                        )
            digests = {name: _stage(self.path / name, [text]) for name, text in reports.items()}
            digests[RESULTS] = _stage(self.path / RESULTS, _results_text(found))
            if sign:
                _stage(self.path / PROOF, [sign(digests)])
            for name in names:
                _staged(self.path / name).replace(self.path / name)
        except OSError as error:
            for path in (self.path / name for name in reversed(names)):
                for leftover in (path, _staged(path)):
                    with contextlib.suppress(OSError):
                        leftover.unlink()
            raise self._unwritable(error) from None
