"""The ways things go wrong: a wrong call, an invalid file, a full disk, and an observation that was not made."""

import difflib
from collections.abc import Iterable
from typing import NamedTuple


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Problem(NamedTuple):
    place: Place
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


class UsageError(Exception):
    """A wrong call or a bad input. No row was run, and the command exits 2."""


class LoadError(UsageError):
    """Everything that is wrong with some files."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems))
        super().__init__("\n".join(map(str, self.problems)))

    @classmethod
    def at(cls, file: str, line: int, message: str) -> "LoadError":
        return cls([Problem(Place(file, line), message)])


class Unwritable(Exception):
    """The run folder could not be written. The command exits 3."""


class Inconclusive(Exception):
    """Something could not be observed, so the row is an `error`."""


class NotSent(Inconclusive):
    """A `read_only` profile held a request back, so the row is `not_run`."""


def closest(name: str, known: Iterable[str]) -> str | None:
    names = {candidate.lower(): candidate for candidate in sorted(known)}
    return next((names[close] for close in difflib.get_close_matches(name.lower(), names, n=1)), None)


def nearest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the closest known one, or else a few that exist."""
    names = list(dict.fromkeys(known))
    if close := closest(name, names):
        return f"; did you mean `{close}`?"
    return f"; known: {', '.join(names)}" if 0 < len(names) <= 12 else ""
