"""The names that credentials and sign-ins go by. A name may mask a value or hold a request back, but makes no pass."""

import re
from typing import Final

PASSWORD = re.compile(r"(?i)pass(?:w|phrase|code)|(?<![a-z])(?:pass|pwd?)\d?$")
CSRF = re.compile(r"(?i)[cx]srf|authenticity_token|verificationtoken|antiforgery")
NAMED_AS_ONE = re.compile(
    r"(?i)auth(?!or(?!i[sz]))|(?<!idempotency.)(?<!websocket.)key|token|secret|session|signature|cookie|jwt|credential"
    rf"|{PASSWORD.pattern.removeprefix('(?i)')}"
)
"""Of a header or a parameter that may say who sends a request."""
FIELD: Final = (
    r"(?:pass(?:word|wd|phrase)\d?|secret|(?:api|access|private|secret|signing)[-_]?key|(?:api|access|auth|bearer"
    r"|csrf|csrfmiddleware|id|private|refresh|security|session|xsrf|authenticity)[-_]?token|session[-_]?(?:id|key))"
)
"""How the name of a field ends whose value is surely one."""
IN_EVERY_FIELD: Final = (
    *("passw", "passph", "secret", "token"),
    *(f"{word}{gap}key" for word in ("api", "access", "private", "signing") for gap in ("", "-", "_")),
    *(f"session{gap}{word}" for word in ("id", "key") for gap in ("", "-", "_")),
)
"""Each match of `FIELD` holds one of these."""
OF_A_VARIABLE: Final = frozenset(
    ("token", "secret", "password", "passwd", "passphrase", "pass", "key", "apikey", "pgpassword", "credentials")
)
"""As a whole word in the name of an environment variable."""
SIGN_IN = re.compile(r"(?i)(?:log|sign)[-_.]?[io]n")
SIGN_OUT = re.compile(r"(?i)(?:log|sign)[-_.]?o(?:ut|ff)")
