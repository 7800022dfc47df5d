"""The ways to see what happened: one module and one line each."""

from typing import Final

from matrix.kinds.descriptors import Lazy, Witness, in_modules

WITNESSES: Final[Lazy[Witness]] = in_modules(
    __name__,
    {
        "http": "fetched.HTTP",
        "shell": "fetched.COMMAND",
        "sql": "sql.WITNESS",
        "files": "files.WITNESS",
        "service": "service.WITNESS",
        "listen": "tripwires.LISTEN",
        "forward": "tripwires.FORWARD",
    },
)
