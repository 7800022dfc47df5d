"""Credentials that nobody declared, known by their shape or by the name that they stand under."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Final

from msgspec import Struct

from matrix.secrets.needles import Bytes, Needles

REACH: Final = 8192
"""How far a credential may lie from what marks it as one."""
RECURRING: Final = 500
"""Texts up to this long, such as titles and headers, come again and again, so what they hold is remembered."""
_QUOTE: Final = rb"""(?:\\{0,3}["'])"""
_TOKEN: Final = rb"[\w.~+/=:%|!$*@#^-]"
_NAMES: Final = (
    rb"(?:pass(?:word|wd|phrase)\d?|secret|(?:api|access|private|secret|signing)[-_]?key|(?:api|access|auth|bearer"
    rb"|csrf|csrfmiddleware|id|private|refresh|security|session|xsrf|authenticity)[-_]?token|session[-_]?(?:id|key))"
)
_NAME_ANCHORS: Final = (b"passw", b"passph", b"secret", b"key", b"token", b"session")
_UNQUOTED: Final = rb"""(?!\[secret:|\[hidden\]|\$\{\{)"""


class _Kind(Struct, frozen=True, eq=False):
    anchors: tuple[bytes, ...]
    """One of these, in lower case, is in every match."""
    expression: bytes
    """Its group is the credential."""
    by_place: bool = True
    """It is known by where it stands, and would not be recognised elsewhere."""
    pairs: bool = False
    """The group is a list of cookies."""
    needs: bytes = b""
    """It is in every match too, so without it the expression need not even be compiled."""


_KINDS: Final = (
    _Kind(
        (b"cookie",),
        rb"""(?i)set-cookie%s?: ?\[?%s?[^=;\s]{1,200}=(?!\[secret:)((?:"[^\s";]*")|[^;\s"\\]+)""" % (_QUOTE, _QUOTE),
    ),
    _Kind(
        (b"cookie",),
        rb"(?i)(?<!set-)cookie%s?: ?%s?((?:[^=;\s]{1,200}=[^;\s\\]*(?:; ?)?)+)" % (_QUOTE, _QUOTE),
        pairs=True,
    ),
    _Kind(
        (b"authorization",),
        rb"(?i)authorization%s?[:=] ?%s?(?:(?:bearer|basic|token|bot|negotiate|api-?key) |"
        rb"(?:\w{1,20} )?(?=%s{0,40}\d))%s(%s{4,})" % (_QUOTE, _QUOTE, _TOKEN, _UNQUOTED, _TOKEN),
    ),
    _Kind(
        (*_NAME_ANCHORS, b"authorization"),
        rb"""(?i)(?:%s|authorization)" ?: ?\[?"(?:bearer |basic |token )?+%s((?:[^"\\]|\\.){1,4096}+)\""""
        % (_NAMES, _UNQUOTED),
        needs=b'"',
    ),
    _Kind(_NAME_ANCHORS, rb"""(?i)%s(?:\\+" ?: ?\\+"|': ?')%s([^"'\\]{1,4096}+)""" % (_NAMES, _UNQUOTED)),
    _Kind(_NAME_ANCHORS, rb"""(?i)(?<!\[)%s=%s([^&;\s"'\\<>]{1,4096}+)""" % (_NAMES, _UNQUOTED)),
    _Kind(_NAME_ANCHORS, rb"(?im)^[\w-]{0,40}(?:%s|token): (%s{8,})\r?$" % (_NAMES, _TOKEN)),
    _Kind((b"token",), rb"(?i)token(?:%s ?: ?%s|=)(%s{16,})" % (_QUOTE, _QUOTE, _TOKEN)),
    _Kind((b"token=",), rb"(?i)[?&]token=(%s{8,})" % _TOKEN),
    _Kind(
        (b"://", b":\\/\\/"),
        rb""":\\?/\\?/[^\s/:@\[]{0,200}(?:@[\w.-]{1,200})?:%s([^\s/@]{1,200}(?:@[^\s/@"'\\?#,]{1,200})*)@"""
        % _UNQUOTED,
        needs=b"@",
    ),
    _Kind((b"eyj",), rb"(eyJ[\w-]{8,2048}+\.[\w-]*+\.[\w-]*+(?:\.[\w-]++\.[\w-]++)?)", by_place=False),
    _Kind(
        (b"private key",),
        rb"(?s)-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----((?:(?!-----END).){16,8000})",
        by_place=False,
    ),
    _Kind(
        (
            b"sk-",
            b"k_live_",
            b"k_test_",
            b"ghp_",
            b"gho_",
            b"ghu_",
            b"ghs_",
            b"ghr_",
            b"github_pat_",
            b"glpat-",
            b"xox",
        ),
        rb"(?<![A-Za-z])((?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-)"
        rb"(?=[\w-]{0,60}\d)[\w-]{16,})",
        by_place=False,
    ),
    _Kind(
        (b"akia", b"asia", b"aiza", b"hf_", b"npm_", b"gsk_", b"xai-", b"pypi-", b"whsec_", b"ya29."),
        rb"(?<![A-Za-z])(A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|(?:hf_|npm_|gsk_|xai-|whsec_)[A-Za-z0-9]{30,}"
        rb"|(?:pypi-|ya29\.)[\w-]{50,})",
        by_place=False,
    ),
)
SIGNS: Final = [sign for kind in _KINDS for sign in ([kind.needs] if b"://" in kind.anchors else kind.anchors)]
"""Text that has none of these has no credential. URLs are everywhere, so theirs is the `@`."""
_COOKIE_VALUE = re.compile(rb"""=(?!\[secret:)("[^\s";]*"|[^;\s"']+)""")
_LEAD: Final = 64
"""How far before its anchor a match may begin."""


Found = tuple[int, int, bool]
"""Where a credential starts and ends, and whether it is known only by its place."""


@cache
def _anchors() -> Needles[_Kind]:
    needles = Needles[_Kind]()
    for kind in _KINDS:
        needles.add(kind.anchors, kind)
    return needles


@cache
def _nearby(kind: _Kind) -> re.Pattern[bytes]:
    """Matches where the kind begins within `_LEAD` bytes."""
    flags = found[0] if (found := re.match(rb"\(\?[ims]+\)", kind.expression)) else b""
    return re.compile(rb"%s(?s:.{0,%d}?)(?:%s)" % (flags, _LEAD, kind.expression.removeprefix(flags)))


def credentials_in(data: Bytes) -> Sequence[Found]:
    return _in_short_text(bytes(data)) if len(data) <= RECURRING else _search(data)


def _search(data: Bytes) -> Sequence[Found]:
    """One pass finds the anchors, and each kind's expression is tried only there."""
    done: dict[_Kind, int] = {}
    found = []
    for anchor, _, kind in _anchors().matches(data.lower()):
        if kind not in done:
            done[kind] = 0 if kind.needs in data else len(data)
        while done[kind] <= anchor and (match := _nearby(kind).match(data, max(done[kind], anchor - _LEAD))):
            done[kind] = match.end()
            for value in _COOKIE_VALUE.finditer(data, *match.span(1)) if kind.pairs else [match]:
                found.append((*value.span(1), kind.by_place))
    return found


_in_short_text: Final = lru_cache(1024)(_search)
