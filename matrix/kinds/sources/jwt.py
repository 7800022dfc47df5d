"""The `jwt` secret source: a token that is minted for the run."""

import time
import warnings
from collections.abc import Mapping
from typing import Any, Final

from matrix.kinds.context import Context
from matrix.kinds.descriptors import Source
from matrix.language import scalars as s
from matrix.language.errors import Inconclusive
from matrix.language.fields import PARAMETERS
from matrix.language.shapes import Field, Obj
from matrix.language.values import to_strict_json

_ALGORITHMS: Final = (*(f"{family}{bits}" for family in ("HS", "RS", "PS", "ES") for bits in (256, 384, 512)), "EdDSA")


async def _mint(spec: Mapping[str, Any], context: Context) -> str:
    import jwt

    token = spec["jwt"]
    algorithm, claims = token.get("alg", "HS256"), dict(token.get("claims", {}))
    if "expires" in token:
        claims["exp"] = int(time.time() + token["expires"])
    try:
        payload = to_strict_json(claims).encode()
    except ValueError:
        raise Inconclusive("its `claims` hold a value that JSON cannot express") from None
    try:
        with warnings.catch_warnings(action="ignore"):  # of a short key, which is the target's to choose
            return jwt.PyJWS().encode(payload, token["key"], algorithm, {"kid": token["kid"]} if "kid" in token else {})
    except (jwt.PyJWTError, ValueError, TypeError, AttributeError):  # their messages may quote the key
        wanted = "a shared secret" if algorithm.startswith("HS") else "a PEM private key of that kind, not encrypted"
        raise Inconclusive(f"its `key` cannot sign with {algorithm}, which takes {wanted}") from None


_TOKEN: Final = Obj(
    "jwt",
    {
        "key": Field(s.FILLED, "The shared secret, or the text of a PEM private key", required=True),
        "alg": Field(s.one_of(*_ALGORITHMS, templated=True), "By default HS256"),
        "kid": Field(s.FILLED, "The key's id, for the token's header"),
        "claims": Field(PARAMETERS, "Its claims"),
        "expires": Field(s.OFFSET, "Sets `exp`, from the start of the run; `-60s` makes a dead token"),
    },
)
SOURCE: Final = Source(value=Field(_TOKEN, "A JSON Web Token"), fetch=_mint)
