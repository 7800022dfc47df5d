"""What can be expected of any HTTP reply. A refusal is described by the same keys."""

from collections.abc import Iterator
from typing import Final

from matrix.expect import checks
from matrix.expect.checks import Check
from matrix.expect.matchers import Matcher, code_mismatch
from matrix.expect.observation import Wording
from matrix.language.expectations import CODE_MATCHER
from matrix.language.shapes import Field


def _status(status: int, matcher: Matcher | None) -> Iterator[Wording | None]:
    if matcher is not None:
        yield code_mismatch("status", status, matcher)
    elif not 200 <= status < 300:
        yield (f"status is {status}, expected 2xx",)


CHECKS: Final = {
    "status": Check(Field(CODE_MATCHER, "By default any 2xx; a list means one of"), "status", _status),
    "headers": checks.HEADERS,
    "body": checks.of_text("body", "The text", exact="body bytes"),
    "json": checks.JSON,
}
