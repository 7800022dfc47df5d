"""Where secrets come from: one module and one line each."""

from typing import Final

from matrix.kinds.descriptors import Lazy, Source, in_modules

SOURCES: Final[Lazy[Source]] = in_modules(
    __name__,
    {
        "env": "local.ENV",
        "file": "local.FILE",
        "generate": "local.GENERATE",
        "jwt": "jwt.SOURCE",
        "shell": "fetched.COMMAND",
        "http": "fetched.HTTP",
    },
)
