"""Where secrets come from: one module and one line each."""

from typing import Final

from matrix.kinds.descriptors import Source
from matrix.kinds.sources import fetched, jwt, local, totp

SOURCES: Final[dict[str, Source]] = {
    "env": local.ENV,
    "file": local.FILE,
    "generate": local.GENERATE,
    "jwt": jwt.SOURCE,
    "totp": totp.SOURCE,
    "shell": fetched.COMMAND,
    "http": fetched.HTTP,
}
