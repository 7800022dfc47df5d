"""Running a command under bubblewrap: not root, no network, read-only files, a clean environment, and bounded."""

import asyncio
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final

from matrix.kinds.context import Context, finish
from matrix.kinds.drivers import seccomp
from matrix.kinds.drivers.command import Command, argv_of, execute, with_env
from matrix.language.errors import Inconclusive
from matrix.wire.process import Output

SCRIPT_LIMIT: Final = 32 * 1024
OUTPUT_LIMIT: Final = 64 * 1024
SECONDS: Final = 30
_ISOLATION: Final = (
    *("--unshare-all", "--unshare-user", "--uid", "65534", "--gid", "65534", "--cap-drop", "ALL"),
    *("--die-with-parent", "--new-session"),
)
_ENV: Final = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8", "HOME": "/nonexistent", "TMPDIR": "/dev/shm"}
_SYSTEM: Final = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"),
    *(f"/etc/{name}" for name in ("alternatives", "group", "ld.so.cache", "localtime", "passwd")),
)
_DEVICES: Final = ("--proc", "/proc", "--dev", "/dev", "--size", str(16 << 20), "--tmpfs", "/dev/shm")


class OverLimit(Inconclusive):
    """The sandbox worked, and the command went past one of its limits."""


async def run_step(options: Mapping[str, Any], context: Context, stdout: Output, stderr: Output) -> int:
    """For a step: it can read the machine's files. /run and /tmp are hidden, but for its own folders."""
    root = context.resources.plan.root
    cwd = root / options.get("cwd", "")
    if not cwd.is_dir():
        raise Inconclusive(f"there is no folder {cwd}")
    hidden = [folder for folder in ("/run", "/tmp") if os.path.isdir(folder)]
    mounts = ["--ro-bind", "/", "/", *_DEVICES, *(word for folder in hidden for word in ("--tmpfs", folder))]
    for folder in (root, cwd, context.scope.roots["run"]["dir"]):
        mounts += ["--ro-bind", os.path.realpath(folder), os.path.realpath(folder)]
    mounts += [word for folder in (*hidden, "/dev") for word in ("--remount-ro", folder)]
    return await _run([*mounts, "--chdir", os.path.realpath(cwd)], options, context, stdout, stderr)


async def run_for_model(script: str, context: Context, stdout: Output, stderr: Output) -> int:
    """For a model's script: what it reads goes to the model's provider, so it sees only the system's programs."""
    mounts = [word for path in _SYSTEM for word in ("--ro-bind-try", path, path)]
    mounts += [*_DEVICES, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/"]
    return await _run(mounts, {"run": script}, context, stdout, stderr)


async def _filtered(
    bwrap: list[str], argv: list[str], env: dict[str, str], stdin: bytes | None, stdout: Output, stderr: Output
) -> int:
    program = seccomp.program()
    reading, writing = os.pipe()
    try:
        with open(writing, "wb") as pipe:
            pipe.write(program)
        words = [*bwrap, "--seccomp", str(reading), "--", *argv]
        return await execute(Command(words, Path("/"), env, stdin, pass_fds=(reading,)), stdout, stderr)
    finally:
        os.close(reading)


async def _run(mounts: list[str], options: Mapping[str, Any], context: Context, stdout: Output, stderr: Output) -> int:
    resources, run = context.resources, options["run"]
    if len((run if isinstance(run, str) else " ".join(run)).encode(errors="replace")) > SCRIPT_LIMIT:
        raise OverLimit("the script is larger than the sandbox's limit of 32 KiB")
    if not (program := shutil.which("bwrap", path=resources.env.get("PATH"))):
        raise Inconclusive("the sandbox needs bubblewrap (bwrap), which is not installed; nothing was run")
    prefix = [program, *_ISOLATION, *mounts]

    async def probe() -> None:  # bubblewrap's own failures exit 1, as a command might
        complaint = Output(resources.vault)
        if await _filtered(prefix, ["bash", "-c", ":"], _ENV, None, complaint, complaint):
            raise Inconclusive(f"bubblewrap cannot make a sandbox here: {complaint.text().strip()}")

    await resources.once(tuple(prefix), probe)
    stdin = options["stdin"].encode(errors="replace") if "stdin" in options else None
    argv = ["bash", "-c", 'exec "$@"', "bash", *argv_of(options)]
    task = asyncio.create_task(_filtered(prefix, argv, with_env(_ENV, options), stdin, stdout, stderr))
    flooded = asyncio.get_running_loop().create_future()

    def count() -> None:
        if len(stdout.data) + len(stderr.data) > OUTPUT_LIMIT and not flooded.done():
            flooded.set_result(None)

    stdout.on_data = stderr.on_data = count
    try:
        await asyncio.wait([task, flooded], timeout=SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if flooded.done():
            raise OverLimit("the output is larger than the sandbox's limit of 64 KiB")
        if not task.done():
            raise OverLimit(f"it ran past the sandbox's limit of {SECONDS}s")
        return task.result()
    finally:
        await finish(task)
