"""The `totp` secret source: the code that an authenticator app would show."""

import base64
import re
import time
from collections.abc import Mapping
from typing import Any, Final

from matrix.kinds.context import Context
from matrix.kinds.descriptors import Source
from matrix.language import scalars as s
from matrix.language.errors import Inconclusive
from matrix.language.shapes import Field

_PERIOD: Final = 30


def _code(seed: str) -> str:
    from cryptography.hazmat.primitives.hashes import SHA1
    from cryptography.hazmat.primitives.twofactor.totp import TOTP

    text = re.sub(r"[\s=-]", "", seed)
    try:
        key = base64.b32decode(text + "=" * (-len(text) % 8), casefold=True)
    except ValueError:
        raise Inconclusive("its seed is not base32, which has only the letters and the digits 2 to 7") from None
    return TOTP(key, 6, SHA1(), _PERIOD, enforce_key_length=False).generate(int(time.time())).decode()


async def _seed(spec: Mapping[str, Any], context: Context) -> str:
    context.resources.vault.mask(spec["totp"])
    _code(spec["totp"])
    return str(spec["totp"])


SOURCE: Final = Source(
    value=Field(s.FILLED, "The current one-time code, from this seed"), fetch=_seed, current=_code, period=_PERIOD
)
