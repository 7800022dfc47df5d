"""Running a command on another host, through OpenSSH.

ssh can exit 0 without having run it, as it does for a key with a forced command. So the command's exit code is not
ssh's own: it comes back in a receipt, which only our script prints.
"""

import os
import re
import shlex
from collections.abc import Mapping
from typing import Any, Final

from matrix.kinds.context import Context, Resources
from matrix.kinds.drivers.command import Command, argv_of, execute
from matrix.language.errors import Inconclusive
from matrix.wire.process import Output

_OPTIONS: Final = (
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "ControlPath=none",
    "LogLevel=ERROR",
    "UpdateHostKeys=no",
)
# A user's settings that would keep the script from running. An older ssh refuses one that it does not have.
_SINCE_7_6: Final = ("RemoteCommand=none",)
_SINCE_8_7: Final = ("StdinNull=no", "ForkAfterAuthentication=no", "SessionType=default")
_DESTINATION: Final = r"(?:ssh://)?(?:([^@]+)@)?(\[[0-9a-fA-F:]+\]|\w[\w.-]*)(?::([0-9]{1,5}))?"

# The command and its `env` travel on standard input, up to a NUL, so that no process list on either host shows them.
_READER: Final = """exec bash -c 'IFS= read -r -d "" script; eval "$script"'"""

# sshd does not end what it started when the client goes away, so the remote side watches for that itself. The receipt
# is printed from pieces, so a forced command that echoes its input does not give one.
_SCRIPT: Final = """\
exec 3>&2
leave() {{ printf '[%s:%d]' {nonce} "$1"; printf '[%s:%d]' {nonce} "$1" >&3; exit "$1"; }}
{prepare}
exec 2>/dev/null; set -m
{command} 2>&3 3>&- &
child=$!
(while kill -0 $PPID; do sleep 1; done; kill -KILL -- -$child) </dev/null >/dev/null 3>&- &
watcher=$!
set +m; wait $child; code=$?
kill -KILL -- -$child -$watcher
leave $code
"""


def _as_flags(options: tuple[str, ...]) -> list[str]:
    return [word for option in options for word in ("-o", option)]


async def _newer_options(resources: Resources) -> tuple[str, ...]:
    """`ssh -G` only prints its settings."""
    for options in (_SINCE_7_6 + _SINCE_8_7, _SINCE_7_6):
        argv, unread = ["ssh", "-G", "-F", os.devnull, *_as_flags(options), "localhost"], Output(resources.vault)
        if not await execute(Command(argv, resources.plan.root, resources.env), unread, unread):
            return options
    return ()


def _take_receipt(output: Output, nonce: str) -> int | None:
    if not (found := re.search(rb"\[%s:([0-9]+)\]" % nonce.encode(), output.data)):
        return None
    code = int(found[1])
    del output.data[found.start() : found.end()]
    return code


async def run(options: Mapping[str, Any], context: Context, stdout: Output, stderr: Output) -> int:
    resources, nonce = context.resources, os.urandom(12).hex()
    if not (destination := re.fullmatch(_DESTINATION, options["host"])):
        raise Inconclusive("`host` must be user@name, or user@name:port")
    user, name, port = destination[1], destination[2].strip("[]"), destination[3]
    resources.allow(name, int(port or 22))
    argv = ["ssh", "-T", *_as_flags(_OPTIONS + await resources.once(_newer_options, lambda: _newer_options(resources)))]
    for flag, value in (("-F", options.get("ssh_config")), ("-l", user), ("-p", port)):
        argv += [flag, value] if value else []
    prepare = [f"cd -- {shlex.quote(options['cwd'])} || leave 126"] if "cwd" in options else []
    for key, value in options.get("env", {}).items():
        prepare.append(f"unset {shlex.quote(key)}" if value is None else f"export {shlex.quote(f'{key}={value}')}")
    script = _SCRIPT.format(nonce=nonce, prepare="\n".join(prepare), command=shlex.join(argv_of(options)))
    if "\0" in script:
        raise Inconclusive("the command or its `env` holds a NUL byte")
    stdin = f"{script}\0{options.get('stdin', '')}".encode(errors="replace")
    ssh_code = await execute(
        Command([*argv, "--", name, _READER], resources.plan.root, resources.env, stdin), stdout, stderr
    )
    code, again = _take_receipt(stdout, nonce), _take_receipt(stderr, nonce)
    if 255 in (ssh_code, code):
        if b"Host key verification failed" in stderr.data:
            raise Inconclusive(f"the host key of {name} is unknown or has changed, so nothing was run there")
        raise Inconclusive(f"ssh to {name} failed: {stderr.text().strip()}")
    if code is None or code != again:
        raise Inconclusive(
            f"ssh exited with {ssh_code}, but nothing shows that the command ran to its end on {name} and that all "
            "its output came back. The key may have a forced command, or the host no bash"
        )
    return code
