"""Running a command on another host, through OpenSSH."""

import re
import shlex
from collections.abc import Mapping
from typing import Any, Final

from matrix.drivers.command import Command, argv_of, execute
from matrix.errors import Inconclusive
from matrix.kinds.context import Context
from matrix.process import Output

_OPTIONS: Final = (
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "ControlPath=none",
    "LogLevel=ERROR",
    "UpdateHostKeys=no",
)
_DESTINATION = re.compile(r"(?:ssh://)?(?:([^@]+)@)?(\[[0-9a-fA-F:]+\]|\w[\w.-]*)(?::([0-9]{1,5}))?")

# The command and its `env` travel on standard input, up to a NUL, so that no process list on either host shows them.
_READER: Final = """exec bash -c 'IFS= read -r -d "" script; eval "$script"'"""

# sshd does not end what it started when the client goes away, so the remote side watches for that itself.
_SCRIPT: Final = """\
{prepare}
exec 3>&2 2>/dev/null; set -m
{command} 2>&3 3>&- &
child=$!
(while kill -0 $PPID; do sleep 1; done; kill -KILL -- -$child) </dev/null >/dev/null 3>&- &
watcher=$!
set +m; wait $child; code=$?
kill -KILL -- -$child -$watcher
exit $code
"""


async def run(options: Mapping[str, Any], context: Context, stdout: Output, stderr: Output) -> int:
    resources = context.resources
    if not (destination := _DESTINATION.fullmatch(options["host"])):
        raise Inconclusive("`host` must be user@name, or user@name:port")
    user, name, port = destination[1], destination[2].strip("[]"), destination[3]
    resources.allow(name, int(port or 22))
    argv = ["ssh", "-T", *(word for option in _OPTIONS for word in ("-o", option))]
    for flag, value in (("-F", options.get("ssh_config")), ("-l", user), ("-p", port)):
        argv += [flag, value] if value else []
    prepare = [f"cd -- {shlex.quote(options['cwd'])} || exit 126"] if "cwd" in options else []
    for key, value in options.get("env", {}).items():
        prepare.append(f"unset {shlex.quote(key)}" if value is None else f"export {shlex.quote(f'{key}={value}')}")
    script = _SCRIPT.format(prepare="\n".join(prepare), command=shlex.join(argv_of(options)))
    if "\0" in script:
        raise Inconclusive("the command or its `env` holds a NUL byte")
    stdin = f"{script}\0{options.get('stdin', '')}".encode(errors="replace")
    code = await execute(
        Command([*argv, "--", name, _READER], resources.plan.root, resources.env, stdin), stdout, stderr
    )
    if code == 255:
        if b"Host key verification failed" in stderr.data:
            raise Inconclusive(f"the host key of {name} is unknown or has changed, so nothing was run there")
        raise Inconclusive(f"ssh to {name} failed: {stderr.text().strip()}")
    return code
