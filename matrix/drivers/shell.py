"""The `shell` action, and the commands of services, witnesses, secrets, tools and assistants."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matrix.drivers.context import Context
from matrix.observation import Observation, Word
from matrix.process import Output, Process


@dataclass(slots=True)
class Command:
    argv: list[str]
    cwd: Path
    env: dict[str, str]
    stdin: bytes | None = None

    def start(self, stdout: Output, stderr: Output) -> Process:
        return Process(self.argv, self.cwd, self.env, self.stdin, stdout, stderr)


def options_of(shell: Any) -> Mapping[str, Any]:
    return shell if isinstance(shell, dict) else {"run": shell}


def argv_of(options: Mapping[str, Any]) -> list[str]:
    run = options["run"]
    return ["bash", "-eo", "pipefail", "-c", run] if isinstance(run, str) else list(run)


def with_env(base: Mapping[str, str], options: Mapping[str, Any]) -> dict[str, str]:
    return {name: value for name, value in {**base, **options.get("env", {})}.items() if value is not None}


def command_of(options: Mapping[str, Any], context: Context) -> Command:
    """The plain, local command for some `run`, `cwd`, `env` and `stdin` whose templates are filled in."""
    resources, stdin = context.resources, options.get("stdin")
    cwd = resources.plan.root / options.get("cwd", "")
    env = with_env({**resources.env, "PWD": str(cwd)}, options)
    return Command(argv_of(options), cwd, env, None if stdin is None else stdin.encode(errors="replace"))


def _words(options: Mapping[str, Any]) -> list[Word]:
    words = [Word(options["stdin"], "printf %s "), Word("", "|")] if "stdin" in options else []
    words += [Word(options["host"], "ssh ")] if "host" in options else []
    words += [Word(options["cwd"], "(cd "), Word("", "&&")] if "cwd" in options else []
    words += [Word(value, f"{name}=") for name, value in options.get("env", {}).items() if value]
    return words + [Word(word) for word in argv_of(options)] + [Word("", ")")] * ("cwd" in options)


def _trimmed(output: Output) -> str:
    text = output.text()
    return text.removesuffix("\n").removesuffix("\r") if text.endswith("\n") else text


async def execute(command: Command, stdout: Output, stderr: Output) -> int:
    """Run a command to its end, and end its group. Death by signal N is the exit code 128 + N, as in a shell."""
    process = command.start(stdout, stderr)
    try:
        process.close_input()
        code = await asyncio.shield(process.exited)
    finally:
        await process.end()
    return 128 - code if code < 0 else code


async def run(shell: Any, context: Context, seen: Observation) -> int:
    """Run a command and record it as the values that `expect` names."""
    options, vault = options_of(shell), context.resources.vault
    stdout, stderr = Output(vault), Output(vault)
    seen.summary = options["run"].strip() if isinstance(options["run"], str) else " ".join(options["run"])
    seen.reproduce, seen.text_key = lambda: _words(options), "stdout"
    seen.keep("stdout", stdout)
    seen.keep("stderr", stderr)
    if options.get("sandbox"):
        from matrix.drivers import sandbox

        code = await sandbox.run_step(options, context, stdout, stderr)
    elif "host" in options:
        from matrix.drivers import ssh

        code = await ssh.run(options, context, stdout, stderr)
    else:
        code = await execute(command_of(options, context), stdout, stderr)
    seen.values.update(exit=code, stdout=lambda: _trimmed(stdout), stderr=lambda: _trimmed(stderr))
    return code


async def observe(step: Mapping[str, Any], context: Context, seen: Observation) -> None:
    await run(step["shell"], context, seen)
