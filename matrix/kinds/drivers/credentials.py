"""Which parts of a call are credentials, and putting a user's in their place."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any
from urllib.parse import unquote_plus

from matrix.expect.captures import texts_of
from matrix.expect.observation import Word
from matrix.kinds.context import Context, Identity, Resources
from matrix.language.errors import Inconclusive
from matrix.language.types import ANONYMOUS
from matrix.language.values import to_json
from matrix.secrets.credentials import REACH
from matrix.secrets.forms import encode
from matrix.secrets.names import CSRF, NAMED_AS_ONE
from matrix.secrets.vault import SEARCHED_FROM, Vault
from matrix.wire.calls import DEFAULT_HEADERS, Call, basic, build_call
from matrix.wire.cookies import header_of


def is_credential(name: str, value: str | None, vault: Vault) -> bool:
    """Whether a header may say who sends a request."""
    return bool(NAMED_AS_ONE.search(name) or CSRF.search(name) or (value and vault.holds(f"{name}: {value}")))


def credential_headers(call: Call, request: Mapping[str, Any], vault: Vault) -> list[str]:
    """By lower-case name, those that are set to null too.

    A step's own `X-Object-Key` may say what it asks for, and a refusal for the lack of that would show nothing.
    """
    signature = request.get("sign", {}).get("header", "").lower()
    keys = {name.lower() for name in request.get("headers", ()) if name.lower().endswith("key")}
    return [
        key
        for key, (name, value) in call.headers.items()
        if key == signature or (vault.holds(f"{name}: {value}") if key in keys else is_credential(name, value, vault))
    ]


def is_credentialed(call: Call, headers: Mapping[str, str], context: Context) -> bool:
    """Whether anything in a call may say who sends it. `headers` are those that go, by lower-case name."""
    own, vault = {name.lower() for name in context.identity.headers}, context.resources.vault
    if call.trust[1] or any(key in own or is_credential(key, None, vault) for key in headers):
        return True
    return vault.holds("\n".join((call.target, *headers.values(), call.content[:REACH].decode(errors="replace"))))


def edit_query(call: Call, vault: Vault, edit: Callable[[str], str | None], of_target: Collection[str] = ()) -> None:
    """Change each `name=value` of the query that is a credential, or with None leave it out.

    The name tells only in the pairs `of_target`, since a step's `key` or `page_token` may say what it asks for.
    """

    def is_one(pair: str) -> bool:
        name, _, value = pair.partition("=")
        return _holds(value, vault) or (unquote_plus(pair) in of_target and is_credential(name, None, vault))

    path, _, query = call.target.partition("?")
    pairs = [edit(pair) if is_one(pair) else pair for pair in query.split("&")]
    if (edited := "&".join(pair for pair in pairs if pair is not None)) != query:
        call.target = f"{path}?{edited}" if edited else path


def _holds(value: str, vault: Vault) -> bool:
    return bool(value) and (vault.holds(value) or vault.holds(unquote_plus(value)))


def sign_with(call: Call, login: Mapping[str, str]) -> None:
    call.login = login["user"], login["password"]
    call.set("Authorization", basic(*call.login))


def mask_sent(call: Call, vault: Vault) -> None:
    """A server may quote a credential back without the name that gives it away."""
    lines = [f"{pair[0]}: {pair[1]}" for key, pair in call.headers.items() if key not in DEFAULT_HEADERS and pair[1]]
    if call.login:
        lines.append(to_json({"password": call.login[1]}))
    lines.append("?" + call.target.partition("?")[2])
    vault.learn(encode("\n".join(lines)), sent=True)


def curl_of(call: Call, context: Context) -> list[Word]:
    """Its curl line, with `[secret:USER.NAME]` for each value and cookie that the sender got by signing in."""
    sender, words = context.identity, call.as_curl()
    theirs = [*sender.values.items(), *((cookie.name, cookie.value) for cookie in sender.cookies)]
    marked = {
        value: "[secret:{}]".format(re.sub(r"[^\w.-]", "_", f"{sender.name}.{name}"))
        for name, value in theirs
        if isinstance(value, str)
        and len(value) >= SEARCHED_FROM
        and not any(value in secret and value != secret for secret in context.resources.vault.names)
    }
    if sender.name in (None, ANONYMOUS) or not marked:
        return words
    # A value within a longer credential is left alone, or what remains of that would not be redacted.
    either = "|".join(map(re.escape, sorted(marked, key=len, reverse=True)))
    any_of_them = re.compile(rf'(?<![^\s="/])(?:{either})(?![^;&"/?])')
    return [Word(any_of_them.sub(lambda found: marked[found[0]], word.text)) for word in words]


def drop_header(call: Call, key: str) -> None:
    call.headers.pop(key, None)
    if key == "authorization":
        call.login = None


def drop_certificate(call: Call) -> None:
    call.trust = call.trust[0], None, None


def act_as(actor: Identity, call: Call, request: Mapping[str, Any], target_url: str, resources: Resources) -> None:
    """Leave out the target's credentials, and for a `sole` actor the step's too, and add the actor's."""
    values = [text for text in texts_of(dict(actor.values)) if len(text) >= SEARCHED_FROM]

    def theirs(text: str | None) -> bool:
        return text is not None and any(value in text or value in unquote_plus(text) for value in values)

    of_step = {name.lower() for name in request.get("headers", ())} | {
        request.get("sign", {}).get("header", "").lower()
    }
    if "basic" in request or "@" in request.get("url", "").partition("://")[2].partition("/")[0]:
        of_step.add("authorization")
    if actor.sole:
        of_step = {key for key in of_step if key in call.headers and theirs(call.headers[key][1])}
    for key in credential_headers(call, request, resources.vault):
        if key not in of_step:
            drop_header(call, key)
    drop_certificate(call)
    of_target = {unquote_plus(pair) for pair in target_url.partition("?")[2].split("&")}
    edit_query(
        call,
        resources.vault,
        lambda pair: None if unquote_plus(pair) in of_target or (actor.sole and not theirs(pair)) else pair,
        of_target,
    )
    if call.origin not in resources.origins:
        return
    if actor.basic and "authorization" not in of_step:
        sign_with(call, actor.basic)
    for name, value in actor.headers.items():
        if name.lower() not in of_step:
            drop_header(call, name.lower())
            call.set(name, value)


def server_as_actor(server: Mapping[str, Any], context: Context) -> dict[str, Any]:
    """The definition of an MCP server, with the actor's credentials in place of its own."""
    call = build_call(
        {}, {key: server[key] for key in ("url", "headers") if key in server}, context.resources.plan.root
    )
    if context.identity.name != ANONYMOUS and call.origin not in context.resources.origins:
        raise Inconclusive(f"a user's credentials go only to targets; add one for {call.origin}")
    act_as(context.identity, call, {}, server["url"], context.resources)
    if context.jar and (cookies := context.jar.cookies_for(call)):
        call.set_default("Cookie", header_of(cookies))
    headers = dict(pair for key, pair in call.headers.items() if DEFAULT_HEADERS.get(key) != pair)
    kept = {key: value for key, value in server.items() if key not in ("client_cert", "client_key")}
    return kept | {"url": call.url, "headers": headers}
