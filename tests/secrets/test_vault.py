import base64
import html
import json
from urllib.parse import quote, quote_plus

from hypothesis import given
from hypothesis import strategies as st

from matrix.language.values import MIB
from matrix.secrets import colours
from matrix.secrets.vault import Vault
from tests.strategies import made_of

SECRET = "sk-live+4f/9a1=c77d"
secrets = made_of(*"abXY019+/=-_\"\\ &<'%\nяé😀", size=24).map(lambda text: f"k{text}z".ljust(8, "7"))
padding = st.text("abc:{ \n", max_size=5)
ENCODINGS = [
    lambda text: text,
    lambda text: quote(text, safe=""),
    lambda text: quote(quote(text, safe=""), safe=""),
    lambda text: "".join(f"%{byte:02x}" for byte in text.encode()),
    quote_plus,
    html.escape,
    json.dumps,
    lambda text: json.dumps(text, ensure_ascii=False).replace("/", "\\/"),
    lambda text: json.dumps(json.dumps(text)),
    lambda text: text.encode().hex(),
    lambda text: text.encode().hex().upper(),
    lambda text: base64.b64encode(text.encode()).decode(),
    lambda text: base64.urlsafe_b64encode(text.encode()).decode().rstrip("="),
    lambda text: base64.encodebytes(b"x" * 51 + text.encode()).decode(),
    lambda text: quote(base64.b64encode(text.encode()), safe=""),
    lambda text: quote(json.dumps(text)),
    lambda text: quote_plus(json.dumps(text, ensure_ascii=False)),
    lambda text: html.escape(json.dumps(text)),
    lambda text: json.dumps(json.dumps(json.dumps(text))),
    lambda text: base64.b64encode(json.dumps(text).encode()).decode(),
    lambda text: base64.b64encode(b"a" + base64.b64encode(text.encode())).decode(),
    lambda text: base64.b64encode(quote(text, safe="").encode()).decode(),
    lambda text: text.encode().hex(" "),
    lambda text: text.encode().hex(":").upper(),
    lambda text: json.dumps(list(text.encode())),
]


def vault_of(**values):
    vault = Vault()
    for name, value in values.items():
        vault.add(name, value)
    return vault


@given(secrets, padding, padding, st.sampled_from(ENCODINGS))
def test_every_form_is_found_and_none_survives_redaction(secret, before, after, encode):
    vault, text = vault_of(key=secret), encode(before + secret + after)
    assert vault.find(text) == {secret}
    redacted = vault.redact(text)
    assert "[secret:key]" in redacted and not vault.find(redacted) and vault.redact(redacted) == redacted


@given(st.text())
def test_other_text_is_left_alone(text):
    vault, near_miss = vault_of(key=SECRET), f"{text} {SECRET[:-1]} {SECRET[1:]}"
    assert not vault.find(near_miss) and vault.redact(near_miss) == near_miss


@given(st.integers(0, 120), st.integers(2, 100))
def test_a_cut_never_leaves_part_of_a_secret(position, limit):
    vault, text = vault_of(key=SECRET), "#" * position + SECRET + "#" * (120 - position)
    for shown in (vault.excerpt(text, limit), vault.tail(text.encode(), limit)):
        assert set(shown.replace("[secret:key]", "").partition(" […")[0]) <= {"#"}
        assert set(shown.replace("[secret:key]", "").rpartition("…] ")[2]) <= {"#"}


@given(st.integers(-30, 5))
def test_a_secret_across_the_scans_own_windows(offset):
    assert vault_of(key=SECRET).find(b"." * (MIB + offset) + SECRET.encode() + b"." * 100) == {SECRET}


def test_overlapping_secrets_are_both_hidden():
    assert vault_of(a="12345678abcd", b="abcd87654321").redact("12345678abcd87654321") == "[secret:a][secret:b]"


def test_a_short_secret_is_redacted_with_a_warning_and_not_searched_for():
    vault = vault_of(pin="pin")
    assert vault.redact(vault.redact("a pin")) == "a [secret:pin]"
    assert not vault.find("a pin") and "`pin`" in vault.warnings[0]


def test_secrets_added_one_by_one_are_all_found():
    vault = Vault()
    for number in range(40):
        vault.add("session", f"session-{number:04}")
        assert len(vault.find(" ".join(f"session-{other:04}" for other in range(50)))) == number + 1


def test_text_that_breaks_off_inside_a_secret():
    assert vault_of(key=SECRET).without_broken_end(f"it is {SECRET[:12]}") == "it is [secret:key]"


def test_a_cookie_that_holds_a_route_does_not_hide_that_route():
    vault = Vault()
    vault.learn(b"Set-Cookie: redirect_to=%2Frepo%2Fcreate\nSet-Cookie: sid=/Zk81mQw4/Rt7Yp2Ls")
    assert vault.redact("POST /repo/create as /Zk81mQw4/Rt7Yp2Ls") == "POST /repo/create as [hidden]"


@given(st.integers(0, 120), st.integers(2, 100))
def test_a_cut_that_came_before_a_capture_leaves_under_eight_characters(position, limit):
    vault = Vault()
    shown = vault.excerpt("#" * position + SECRET + "#" * (120 - position), limit)
    vault.add("other", SECRET[:9] + "-and-so-on", captured=True)
    vault.add("key", SECRET, captured=True)
    redacted = vault.redact(shown)
    assert SECRET[:8] not in redacted and SECRET[-8:] not in redacted
    assert vault.shows_a_secret(shown.encode()) == (redacted != shown)


CODES = ["", "", "\0", "\0\0\0", "\x1b[01;31m\x1b[K", "\x1b(B\x1b[m", "\x1b]8;;http://a/\x1b\\", "\x1b]8;;\x07"]


@given(st.lists(st.sampled_from(CODES), min_size=24, max_size=24), st.sampled_from([str, json.dumps]))
def test_colour_codes_hide_no_secret(codes, encode):
    text = encode("".join(code + char for code, char in zip(codes, f"<< {SECRET} >", strict=True)))
    vault = vault_of(key=SECRET)
    assert vault.find(text) == {SECRET}
    assert colours.without_codes(f"\x1b[m{vault.redact(text)}".encode()).decode() == encode("<< [secret:key] >")


@given(
    st.sampled_from(['Kp7"vR2x\\mQ9zLw4', "Kp7vR2\\\\xmQ9zLw4", "Grüße-7Kx9Wm"]),
    st.sampled_from(["\0", "\0\0\0", "\x1b[m"]),
    st.sampled_from([json.dumps, lambda text: json.dumps(json.dumps(text)), ascii]),
)
def test_codes_hide_no_secret_that_is_escaped_with_them(secret, code, escape):
    vault, text = vault_of(key=secret), escape(f"<{code.join(secret)}>")
    assert vault.find(text) == {secret}
    assert vault.redact(text) == escape("<[secret:key]>")


@given(st.integers(0, 9000), st.integers(0, 9000), st.sampled_from(["utf-16-le", "utf-16-be", "utf-32-le"]))
def test_only_the_secret_is_taken_out_of_wide_text(letters, nuls, coding):
    lead = "a" * letters + "\0" * nuls
    wide = f"{lead}<{SECRET[:5]}\x1b[m{SECRET[5:]}> <{SECRET}>".encode(coding).decode()
    assert vault_of(key=SECRET).redact(wide).replace("\0", "") == "a" * letters + "<[secret:key]> <[secret:key]>"


@given(st.integers(130, 170))
def test_the_line_of_a_leak_keeps_no_stump_of_a_secret_that_is_captured_later(gap):
    vault = vault_of(first="the-first-secret")
    (line,) = vault.locate(f"{SECRET}{'#' * gap}the-first-secret{'#' * gap}{SECRET}".encode()).values()
    vault.add("key", SECRET, captured=True)
    assert SECRET[:8] not in vault.redact(line) and SECRET[-8:] not in vault.redact(line)


def test_most_of_a_secret_is_found_but_not_half_nor_what_we_forged_nor_another_secret():
    long, twin = "Zk41-0123456789abcdefghijklm-one", "Zk41-0123456789abcdefghijklm-two"
    vault = vault_of(key=long, lines="line one of three\nline two of three\nline 3 of three")
    assert (
        vault.mostly(long[:-3].encode())
        == vault.mostly(long[5:].encode())
        == vault.mostly(long.upper().encode())
        == {long}
    )
    assert vault.mostly(b"> line one of three\n> line two of three") and not vault.mostly(b"line one of three")
    assert not vault.mostly(long[:16].encode())
    vault.mask_near_copy(long[:-2] + "xx")
    vault.add("twin", twin)
    assert not vault.mostly(f"{long[:-2]}xx {twin}".encode())
