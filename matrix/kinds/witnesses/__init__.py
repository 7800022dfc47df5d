"""The ways to see what happened: one module and one line each."""

from typing import Final

from matrix.kinds.descriptors import Witness
from matrix.kinds.witnesses import fetched, files, service, sql, tripwires

WITNESSES: Final[dict[str, Witness]] = {
    "http": fetched.HTTP,
    "shell": fetched.COMMAND,
    "sql": sql.WITNESS,
    "files": files.WITNESS,
    "service": service.WITNESS,
    "listen": tripwires.LISTEN,
    "forward": tripwires.FORWARD,
}
