"""A command, and running it on this machine."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from matrix.kinds.context import Context
from matrix.wire.process import Output, Process


class Command(Struct):
    argv: list[str]
    cwd: Path
    env: dict[str, str]
    stdin: bytes | None = None
    pass_fds: tuple[int, ...] = ()

    def start(self, stdout: Output, stderr: Output) -> Process:
        return Process(self.argv, self.cwd, self.env, self.stdin, stdout, stderr, self.pass_fds)


def options_of(shell: Any) -> Mapping[str, Any]:
    return shell if isinstance(shell, dict) else {"run": shell}


def argv_of(options: Mapping[str, Any]) -> list[str]:
    """Without `--norc`, a bash that takes its parent for sshd reads the rc files."""
    run = options["run"]
    return ["bash", "--norc", "-euo", "pipefail", "-c", run] if isinstance(run, str) else list(run)


def with_env(base: Mapping[str, str], options: Mapping[str, Any]) -> dict[str, str]:
    return {name: value for name, value in {**base, **options.get("env", {})}.items() if value is not None}


def command_of(options: Mapping[str, Any], context: Context) -> Command:
    """The plain, local command for some `run`, `cwd`, `env` and `stdin` whose templates are filled in."""
    resources, stdin = context.resources, options.get("stdin")
    cwd = resources.plan.root / options.get("cwd", "")
    resources.vault.mask_variables(options.get("env", {}))
    traced = {"TRACEPARENT": context.traceparent} if context.traceparent else {}
    env = with_env({**resources.env, "PWD": str(cwd), **traced}, options)
    return Command(argv_of(options), cwd, env, None if stdin is None else stdin.encode(errors="replace"))


async def execute(command: Command, stdout: Output, stderr: Output) -> int:
    """Run a command to its end, and end all that it started. Death by signal N is exit 128 + N, as in a shell."""
    process = command.start(stdout, stderr)
    try:
        process.close_input()
        code = await asyncio.shield(process.exited)
    finally:
        await process.end()
    return 128 - code if code < 0 else code
