"""Running the command of a step, a witness, a secret or an assistant, wherever it says."""

import re
from collections.abc import Mapping
from typing import Any

from matrix.expect.files import Exact
from matrix.expect.observation import Channel, Observation, Word
from matrix.kinds.context import Context
from matrix.kinds.drivers import sandbox, ssh
from matrix.kinds.drivers.command import argv_of, command_of, execute, options_of
from matrix.language.errors import Inconclusive
from matrix.wire.process import Output

_UNSET = re.compile(rb"(?m)^(?:bash|environment|main): (?:line [0-9]+: )?(\S{1,200}): unbound variable$")


def _words(options: Mapping[str, Any]) -> list[Word]:
    words = [Word(options["stdin"], "printf %s "), Word("", "|")] if "stdin" in options else []
    words += [Word(options["host"], "ssh ")] if "host" in options else []
    words += [Word(options["cwd"], "(cd "), Word("", "&&")] if "cwd" in options else []
    words += [Word(value, f"{name}=") for name, value in options.get("env", {}).items() if value]
    words += [Word(word) for word in argv_of(options)]
    return [*words, Word("", ")")] if "cwd" in options else words


def _trimmed(output: Output) -> str:
    text = output.text()
    return text.removesuffix("\n").removesuffix("\r") if text.endswith("\n") else text


def _exact(output: Output) -> Exact:
    output.text()  # refuses what is over the limit
    return Exact(bytes(output.data), final_newline_optional=True)


async def run(shell: Any, context: Context, seen: Observation) -> int:
    """Run a command, and add the channels `stdout`, `stderr`, `json` and `exit`."""
    options, vault = options_of(shell), context.resources.vault
    stdout, stderr = Output(vault), Output(vault)
    seen.summary = options["run"].strip() if isinstance(options["run"], str) else " ".join(options["run"])
    seen.reproduce = lambda: _words(options)
    streams = [
        seen.add(Channel("stdout", stdout, lambda: _trimmed(stdout), heading="stdout"), "stdout"),
        seen.add(Channel("stderr", stderr, lambda: _trimmed(stderr), heading="stderr"), "stderr"),
        seen.offer("stdout bytes", "stdout", lambda: _exact(stdout)),
        seen.offer("stderr bytes", "stderr", lambda: _exact(stderr)),
    ]
    if options.get("sandbox"):
        code = await sandbox.run_step(options, context, stdout, stderr)
    elif "host" in options:
        code = await ssh.run(options, context, stdout, stderr)
    else:
        code = await execute(command_of(options, context), stdout, stderr)
    if unset := _UNSET.search(stderr.data):
        name = unset[1].decode(errors="replace")
        raise Inconclusive(
            f"the script read `{name}`, which is not set; if it may be unset, write `${{{name.lstrip('$')}:-}}`"
        )
    for stream in streams:
        stream.partial = None
    seen.parse("stdout")
    seen.whole("exit", code)
    return code
