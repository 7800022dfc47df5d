"""Asking git."""

import os
import subprocess
from collections.abc import Collection
from pathlib import Path


def output(folder: Path, *arguments: str) -> bytes | None:
    """What git prints, or None if it fails or is not installed."""
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=60
        )
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode else done.stdout


def _top(folder: Path) -> Path | None:
    return next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), None)


def commit(folder: Path) -> str | None:
    found = output(folder, "rev-parse", "--verify", "--quiet", "HEAD") if _top(folder) else None
    return found.decode().strip() if found else None


def commit_holding(folder: Path, names: Collection[str]) -> str | None:
    """`HEAD`, if it has each of some files."""
    listed = output(folder, "ls-tree", "-r", "-z", "--name-only", "HEAD", "--", *names) or b""
    if len(listed.split(b"\0")) <= len({os.path.normpath(name) for name in names}):
        return None
    return commit(folder)


def edited(folder: Path) -> list[str]:
    """The tracked files of a repository that differ from its `HEAD`."""
    if not commit(folder):
        return []
    listing = output(
        folder, "--no-optional-locks", "status", "--porcelain", "-z", "--untracked-files=no", "--no-renames"
    )
    if listing is None:
        return ["(git could not tell which)"]
    return [entry[3:].decode(errors="replace") for entry in listing.split(b"\0") if entry]


def folder_within(folder: Path) -> str:
    """A folder's path from the top of its repository."""
    return folder.relative_to(_top(folder) or folder).as_posix()
