"""Credentials that nobody declared, known by their shape or by the name that they stand under."""

import base64
import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Final
from urllib.parse import unquote_to_bytes

from msgspec import Struct

from matrix.secrets import names
from matrix.secrets.needles import Bytes, Needles

REACH: Final = 8192
"""How far a credential may lie from what marks it as one."""
RECURRING: Final = 500
"""Texts up to this long, such as headers, come again and again, so what is found in them is worth remembering."""
_QUOTE: Final = rb"""(?:\\{0,3}["'])"""
_TOKEN: Final = rb"[\w.~+/=:%|!$*@#^-]"
_NAMES: Final = names.FIELD.encode()
_NAME_ANCHORS: Final = tuple(map(str.encode, names.IN_EVERY_FIELD))
_SETTING: Final = rb"(?:%s|token)" % _NAMES
"""How the name of a setting ends that holds a credential."""
_OPENS, _CLOSES = rb"(?:<|&lt;|\\u003c)", rb"(?:>|&gt;|\\u003e)"
_TO_THE_LINES_END: Final = rb"""(?:\\?"(?=[^"\\])|')?+%s((?:[^\r\n\\]|\\[^nr"\r\n]){1,4096}+)"""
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
    ),
    _Kind(_NAME_ANCHORS, rb"""(?i)%s(?:\\+" ?: ?\\+"|': ?')%s([^"'\\]{1,4096}+)""" % (_NAMES, _UNQUOTED)),
    _Kind(_NAME_ANCHORS, rb"""(?i)(?<!\[)%s=%s([^&;\s"'\\<>]{1,4096}+)""" % (_NAMES, _UNQUOTED)),
    _Kind(_NAME_ANCHORS, rb"(?im)^[\w-]{0,40}(?:%s|token): (%s{8,})\r?$" % (_NAMES, _TOKEN)),
    _Kind(  # a list of names and values, as Kubernetes and HAR files have
        _NAME_ANCHORS,
        rb"""(?i)(?:%s|[-_]token)%s,\s{0,40}%svalue%s ?: ?%s%s([^"'\\]{1,4096}+)"""
        % (_NAMES, _QUOTE, _QUOTE, _QUOTE, _QUOTE, _UNQUOTED),
    ),
    _Kind(
        _NAME_ANCHORS,
        rb"""(?i)(?:%s|[-_]token)",\s{0,40}"value" ?: ?"%s((?:[^"\\]|\\.){1,4096}+)""" % (_NAMES, _UNQUOTED),
    ),
    _Kind(
        _NAME_ANCHORS,
        rb"""(?i)(?:%s|[-_]token)\r?\n {1,40}value: ["']?+%s([^\r\n]{1,4096}+)""" % (_NAMES, _UNQUOTED),
    ),
    _Kind(  # in JSON that is itself in a JSON string
        _NAME_ANCHORS,
        rb"""(?i)(?:%s|(?:%s|[-_]token)\\",(?:\s|\\n){0,40}\\"value)\\" ?: ?\[?\\"%s""" % (_NAMES, _NAMES, _UNQUOTED)
        + rb"""((?:[^"\\]|\\\\(?:\\.|[^"\\])|\\[^"\\]){1,4096}+)""",
    ),
    _Kind(  # the same, as .NET writes it
        _NAME_ANCHORS,
        rb"""(?i)(?:%s|(?:%s|[-_]token)\\u0022,\\u0022value)\\u0022 ?: ?\[?\\u0022%s""" % (_NAMES, _NAMES, _UNQUOTED)
        + rb"""((?:[^"\\]|\\\\(?:\\.|[^"\\])|\\(?!u0022)[^"\\]){1,4096}+)""",
    ),
    _Kind((b"passw", b"secret"), rb"(?i)(?:passw(?:or)?d|secret)%s ?: ?(\d{4,100})(?![\w.])" % _QUOTE),
    _Kind(  # as Python prints it
        _NAME_ANCHORS,
        rb"""(?i)(?:%s|(?:%s|[-_]token)', 'value)': ["']%s""" % (_NAMES, _NAMES, _UNQUOTED)
        + rb"""((?<=')(?:[^'\\]|\\.){1,4096}+|(?<=")(?:[^"\\]|\\.){1,4096}+)""",
    ),
    _Kind((b"token",), rb"(?i)token(?:%s ?: ?%s|=)(%s{16,})" % (_QUOTE, _QUOTE, _TOKEN)),
    _Kind(  # the words that follow it in a challenge, or in prose, are none
        (b"bearer",),
        rb"(?i)bearer(?: +|%%20|\+)(?!(?:tokens?|auth[a-z]*|schemes?|headers?|credentials?)(?![\w-])|\w+=\\?\")(%s{6,})"
        % _TOKEN,
    ),
    _Kind((b"basic ",), rb"\b[Bb]asic (?![A-Za-z][a-z]*\b)([A-Za-z0-9+/]{10,}={0,2})(?![\w-])"),
    _Kind(  # an element of XML, which may itself be in JSON or in a page
        _NAME_ANCHORS,
        rb"""(?i)(?:%s[\w:.-]{0,40}%s(?:\s[^<>]{0,300}?)?(?<!/)|=%s[\w.-]{0,40}%s%s\s?)%s\s{0,40}+"""
        % (_OPENS, _SETTING, _QUOTE, _SETTING, _QUOTE, _CLOSES)
        + rb"(?:%svalue%s)?+(?:%s!\[CDATA\[)?+%s((?:(?!%s\\?/).){1,4096}+)"
        % (_OPENS, _CLOSES, _OPENS, _UNQUOTED, _OPENS),
    ),
    _Kind(  # an attribute of XML or HTML, or a quoted setting
        _NAME_ANCHORS,
        rb"""(?i)%s(?:%s\s{1,40}value)?[ \t]{0,40}=[ \t]{0,40}%s%s((?<=')[^'\r\n]{1,4096}+|%s)"""
        % (_SETTING, _QUOTE, _QUOTE, _UNQUOTED, rb"""(?<=")(?:[^"\\\r\n]|\\[^"]){1,4096}+"""),
    ),
    _Kind(_NAME_ANCHORS, rb"(?i)%s[ \t]{1,40}=[ \t]{0,40}+(?![=\"'\\])" % _SETTING + _TO_THE_LINES_END % _UNQUOTED),
    _Kind(  # a line of YAML or INI, which may itself be in JSON
        _NAME_ANCHORS,
        rb"""(?im)(?:^|(?<=  |- |\\n|\\t)|(?<=[\t"]))[\w.-]{0,40}%s(?:: [ \t]{0,40}+|=[ \t]{0,40}+(?!\S*[&;]\w+=))"""
        % _SETTING
        + rb"(?:[|>][-+]?(?:\r?\n|\\n) +)?+(?!\{|(?:null|true|false)\b)"
        + _TO_THE_LINES_END % _UNQUOTED,
    ),
    _Kind((b"token=",), rb"(?i)[?&]token=(%s{8,})" % _TOKEN),
    _Kind(
        (b"://", b"/\\/", b"/\\\\"),
        rb""":\\{0,3}/\\{0,3}/[^\s/:@\[]{0,200}(?:@[\w.-]{1,200})?:%s([^\s/@]{1,200}(?:@[^\s/@"'\\?#,]{1,200})*)@"""
        % _UNQUOTED,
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
_COOKIE_VALUE = re.compile(rb"""=(?!\[secret:)("[^\s";]*"|[^;\s"']+)""")
_LOGIN = re.compile(r"://[^\s:/]*:(?![0-9]+/)(\S+)@[^\s@]")
_BASE64 = re.compile(
    rb"(?:[A-Za-z0-9+/_-]|%2[BbFf]|\\/){20,}+"
    rb"(?:(?<=[A-Za-z0-9+/]{60})(?:\r?\n|(?:\\r)?\\n)[A-Za-z0-9+/]++(?![ :]))*+(?:=|%3[Dd]){0,2}"
)
_URL_SAFE: Final = bytes.maketrans(b"-_", b"+/")
_ENDS_A_NAME = re.compile(rb"""(?i)(?:(?:ord|d|rase)\d?|[-_]?key)?(?:[\\"'=:>&\r\n]|\s+[\w:-]*\s*[=:>])""")
"""What must follow the anchor of a name. It spares `token_count` and prose the slower expressions."""
_LEAD: Final = 64
"""How far before its anchor a match may begin."""


Found = tuple[int, int, bool]
"""Where a credential starts and ends, and whether it is known only by its place."""


@cache
def _anchors() -> Needles[tuple[bool, list[_Kind]]]:
    """Each with whether it is part of a name, and the kinds that have it."""
    needles = Needles[tuple[bool, list[_Kind]]]()
    for anchor in {anchor for kind in _KINDS for anchor in kind.anchors}:
        needles.add([anchor], (anchor in _NAME_ANCHORS, [kind for kind in _KINDS if anchor in kind.anchors]))
    return needles


@cache
def _nearby(kind: _Kind) -> re.Pattern[bytes]:
    """Matches where the kind begins within `_LEAD` bytes."""
    flags = found[0] if (found := re.match(rb"\(\?[ims]+\)", kind.expression)) else b""
    return re.compile(rb"%s(?s:.{0,%d}?)(?:%s)" % (flags, _LEAD, kind.expression.removeprefix(flags)))


def credentials_in(data: Bytes) -> Sequence[Found]:
    return _remembered(bytes(data)) if len(data) <= RECURRING else _search(data)


def _search(data: Bytes) -> Sequence[Found]:
    """One pass finds the anchors, and each kind's expression is tried only there."""
    done: dict[_Kind, int] = {}
    found = []
    for anchor, end, (in_a_name, kinds) in _anchors().matches(data.lower()):
        for kind in kinds if not in_a_name or _ENDS_A_NAME.match(data, end) else ():
            while (start := done.get(kind, 0)) <= anchor and (
                match := _nearby(kind).match(data, max(start, anchor - _LEAD))
            ):
                done[kind] = match.end()
                for value in _COOKIE_VALUE.finditer(data, *match.span(1)) if kind.pairs else [match]:
                    found.append((*value.span(1), kind.by_place))
    return found


_remembered: Final = lru_cache(4096)(_search)


def in_variable(name: str, value: str) -> list[str]:
    """The credentials in an environment variable: all of it if its name says so, and the password of a URL."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z]+", " ", name).lower().split()
    login = _LOGIN.search(value)
    named = not names.OF_A_VARIABLE.isdisjoint(words) or ("pwd" in words and not value.startswith("/"))
    found = [value] if login or named else []
    return [*found, login[1]] if login else found


def base64_runs(data: Bytes) -> Iterator[tuple[int, int, bytes]]:
    """Each stretch that may be base64, with its readings."""
    for run in _BASE64.finditer(data):
        yield *run.span(), b"\n".join(base64_readings(run[0]))


def base64_readings(run: bytes) -> Iterator[bytes]:
    """What some base64 spells from each of its first four characters. It may be wrapped, or escaped."""
    text = re.sub(rb"[^A-Za-z0-9+/]", b"", unquote_to_bytes(re.sub(rb"\\[rn]", b"", run)).translate(_URL_SAFE))
    for skipped in range(4):
        one = text[skipped:]
        yield base64.b64decode(one[: len(one) - (len(one) % 4 == 1)] + b"==")
