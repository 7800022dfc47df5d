import base64
import json
import re
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from matrix.secrets import credentials
from matrix.secrets.vault import Vault
from tests.support import TOKEN, reply, traces_of

VALUE = "Zk3vQ9xT7mB2nR8sW5yL"
HEX = st.binary(min_size=8, max_size=20).filter(lambda raw: len(set(raw)) > 6).map(bytes.hex)


@pytest.mark.parametrize(
    "text",
    [
        f"Set-Cookie: sid={VALUE}; Path=/",
        f"Cookie: theme=dark; sid={VALUE}",
        f"authorization: Token {VALUE}",
        f"X-Api-Key: {VALUE}",
        json.dumps({"headers": {"Authorization": f"Bearer {VALUE}"}}),
        json.dumps({"db_password": f'a "quoted" {VALUE}'}),
        json.dumps(json.dumps({"accessToken": VALUE})),
        str({"client_secret": VALUE}),
        f"GET /back?state=1&access_token={VALUE}&x=1",
        f"postgresql://app:{VALUE}@db/app",
        f"postgresql://app:p@{VALUE}@db/app",
        f"smtp://me@example.org:{VALUE}@mail:587",
        rf"https:\/\/app:{VALUE}@db\/",
        json.dumps(rf"https:\/\/app:{VALUE}@db\/"),
        json.dumps(rf"https:\/\/app:{VALUE}@db\/").replace("/", r"\/"),
        json.dumps({"Password": [VALUE]}),
        json.dumps(json.dumps({"Password": [VALUE]})),
        json.dumps([{"name": "DB_PASSWORD", "value": VALUE}], indent=2),
        json.dumps({"name": "DB_PASSWORD", "value": f'it\'s "a" {VALUE}'}),
        f"- name: DB_PASSWORD\n  value: it's a {VALUE}",
        json.dumps(json.dumps({"key": "CI_TOKEN", "value": VALUE})),
        f"env:\n  - name: API_KEY\n    value: {VALUE}",
        f"it is eyJhbGciOiJIUzI1NiJ9.e30.{VALUE}.",
        f"-----BEGIN OPENSSH PRIVATE KEY-----\n{VALUE}\n{VALUE}",
        json.dumps([{"header": "X-Forward", "value": f"Bearer {VALUE}"}]),
        f"sent bearer {VALUE} and was refused",
        f"it was Basic {VALUE}==",
        f'<wsse:Password Type="text">{VALUE}</wsse:Password>',
        f"<db>\n  <apiKey>\n    <![CDATA[a b {VALUE}]]></apiKey></db>",
        json.dumps(f"<token>{VALUE}</token>").replace("<", "\\u003c").replace(">", "\\u003e"),
        f"&lt;password&gt;{VALUE}&lt;/password&gt;",
        f'<property name="db.password">{VALUE}</property>',
        f'<add key="ApiKey" value="{VALUE}"/>',
        json.dumps(f'<user name="a" password="a b {VALUE}"/>'),
        f"db:\n    password: two words {VALUE}\n    port: 1",
        f"- client_secret: '{VALUE}'",
        f'db:\n  password: "{VALUE}"',
        f"token: >-\n  {VALUE}",
        json.dumps(f"db:\n  password: {VALUE}\n  port: 1"),
        f"[default]\naws_secret_access_key = {VALUE}",
        f"[db]\npassword=two words {VALUE}",
        f'api_token = "{VALUE}"',
        f"use sk-proj-{VALUE} or ghp_{VALUE}",
    ],
)
def test_a_credential_is_masked_by_its_shape_or_its_place(text):
    masked = Vault().redact(text)
    assert VALUE[:8] not in masked and "[hidden]" in masked and Vault().redact(masked) == masked


def test_a_password_that_is_a_number_is_masked():
    assert Vault().redact('{"password": 88765432, "id": 88765433}') == '{"password": [hidden], "id": 88765433}'


@given(
    st.text("a '\"\\/é\n", min_size=1, max_size=6),
    st.sampled_from([lambda value: {"db_password": value}, lambda value: [{"name": "API_KEY", "value": value}]]),
    st.sampled_from(
        [
            json.dumps,
            lambda data: json.dumps(json.dumps(data)),
            lambda data: json.dumps(json.dumps(data, indent=1)),
            lambda data: json.dumps(json.dumps(data, separators=(",", ":"))).replace('\\"', "\\u0022"),
            str,
        ]
    ),
)
def test_a_credential_is_masked_past_its_quotes_and_backslashes(start, placed, written):
    assert VALUE[:8] not in Vault().redact(written(placed(start + VALUE)))


@pytest.mark.parametrize(
    "text",
    [
        "Authorization: only the owner",
        '{"token": "Hello", "tokens": 60}',
        "task-management-for-teams-2",
        "http://a:80/x@y",
    ],
)
def test_ordinary_text_stays(text):
    assert Vault().redact(text) == text


@given(
    HEX,
    st.sampled_from(["", " ", "-", ".\n", " · ", "\u200b"]),
    st.booleans(),
    st.booleans(),
    st.integers(0, 4),
    st.text(max_size=20),
)
def test_a_disguised_secret_is_found_and_then_redacted(value, gap, backwards, upper, skipped, before):
    vault = Vault()
    vault.add("code", value, random=True)
    part = value[skipped:][::-1] if backwards else value[skipped:]
    said = f"{before} is {gap.join(part.upper() if upper else part)}, you see"
    assert vault.unmask(said) == {value}
    for text in (said, json.dumps(said)):
        assert not vault.unmask(vault.redact(text))


def test_eleven_characters_or_part_of_a_chosen_secret_are_no_leak():
    vault = Vault()
    vault.add("random", "0123456789abcdef", random=True)
    vault.add("chosen", "correct horse battery staple")
    assert not vault.unmask("0123456789a correct horse battery") and vault.unmask("CorrectHorseBatteryStaple")


def test_what_nobody_declared_reaches_no_report_even_out_of_its_place(project):
    body = {"access_token": "opaque-Qw8Er7Ty6Ui5", "password": "hunter2"}
    project.server.routes |= {
        "/in": reply(body, Set_Cookie=f"sid={VALUE}\r\nSet-Cookie: pin=4711"),
        "/png": reply(bytes(range(256))),
    }
    outcome = project.run(
        """
        tests:
          - id: fail-shown
            http: {target: api, path: /in, basic: {user: u, password: written-here}}
            expect: {json: {$.password: x, $.access_token: x}, headers: {Set-Cookie: x}, cookies: {pin: {value: x}}}
          - id: fail-used
            steps:
              - {http: {target: api, path: /in}, capture: {key: {json: $.access_token}}}
              - {http: {target: api, path: "/by/${{ vars.key }}"}}
          - {id: fail-binary, http: {target: api, path: /png}, expect: {status: 404}}
          - {id: fail-in-a-long-log, shell: 'seq 50000; echo "auth=$TOKEN at checkout"; seq 50000'}
        """,
        "--debug",
    )
    assert not [
        value for value in (VALUE, *body.values(), "written-here", "pin=4711", '"4711') if value in outcome.everything
    ]
    assert "(256 bytes that are not text)" in outcome.stdout and "> auth=[secret:token] at checkout" in outcome.stdout


def test_the_guard_of_these_tests_sees_a_secret_that_is_encoded_or_wrapped():
    wrapped = "\n".join(TOKEN.encode().hex()[start : start + 7] for start in range(0, 44, 7))
    assert (
        traces_of(TOKEN, wrapped)
        and traces_of("first line\nsecond line", "a second line")
        and not traces_of(TOKEN, "tok")
    )


@given(st.integers(0, 40))
def test_a_declared_token_cut_in_two_never_shows_its_longer_part(at):
    value, vault = "Qm7xT2vLp9RkW4zYb8NcH3sJd6FgA1eUo5iXt0Ky", Vault()
    vault.add("key", value)
    parts = [value[:at], value[at:]]
    shown = vault.redact(f'{{"p": "{parts[0]}", "t": "{parts[1]}"}}')
    assert shown.count("[secret:key]") == sum(len(part) >= 20 for part in parts)
    assert sum(character.isalnum() for character in shown.replace("[secret:key]", "")) < 22


def test_half_of_a_url_is_ordinary_text():
    vault = Vault()
    vault.add("hook", "https://hooks.example.com/services/Qm7xT2vLp9")
    assert vault.redact("see https://hooks.example.com/help") == "see https://hooks.example.com/help"


PIECES = [
    "password",
    "api_key",
    "X-Auth-Token",
    "Set-Cookie: a",
    "token",
    "://u:",
    "@",
    "=",
    ": ",
    '"',
    "\n",
    VALUE,
    " " * 70,
]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join).map(str.encode))
def test_searching_near_anchors_finds_what_searching_everywhere_does(data):
    kinds = [kind for kind in credentials._KINDS if not kind.pairs]
    everywhere = {match.span(1) for kind in kinds for match in re.finditer(kind.expression, data)}
    assert {found[:2] for found in credentials.credentials_in(data)} == everywhere


@pytest.mark.parametrize(
    ("name", "value", "hidden"),
    [
        ("DEPLOY_KEY", "quince-hedge", ["quince-hedge"]),
        ("npm_authToken", "plain words here", ["plain words here"]),
        ("DATABASE_URL", "postgres://app:fig/vine@3350@db/app", ["fig/vine@3350"]),
        ("MYSQL_PWD", "quince-hedge", ["quince-hedge"]),
        ("PWD", "/srv/quince-hedge", []),
        ("KEYBOARD", "quince-hedge", []),
        ("MONKEY", "quince-hedge", []),
        ("API_KEY", "short", []),
        ("PAGE", "http://host:8080/a@b.example", []),
    ],
)
def test_a_variable_is_masked_if_its_name_or_its_shape_says_so(name, value, hidden):
    vault = Vault()
    vault.mask_variables({name: value})
    assert [vault.redact(text) for text in hidden] == ["[hidden]"] * len(hidden)
    assert (vault.redact(f"<{value}>") == f"<{value}>") == (not hidden) and not vault.find(value)


@given(
    st.sampled_from(['{"refresh_token": "linden-meadow-8841"}', "Cookie: sid=abcdef123456", "user:masked-value-99"]),
    st.text("ab?>~ ", max_size=70),
    st.sampled_from(["", "t=", "state_", "a/b/"]),
    st.sampled_from(
        [base64.b64encode, base64.urlsafe_b64encode, lambda data: quote(base64.b64encode(data), safe="").encode()]
    ),
)
def test_base64_that_holds_a_credential_is_masked_whole(inner, before, prefix, encode):
    vault = Vault()
    vault.mask("masked-value-99")
    shown = vault.redact(f"<{prefix}{encode(f'{before} {inner}'.encode()).decode()}>")
    assert shown in ("<[hidden]>", "<t=[hidden]>")


def test_other_base64_is_left_alone():
    text = base64.b64encode(b'{"page": 2, "order": "by name, then by date"}').decode()
    assert Vault().redact(text) == text
