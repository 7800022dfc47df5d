"""A user's `oauth`, which runs as the first step of their sign-in."""

import time
from collections.abc import Mapping
from secrets import token_urlsafe
from typing import Any, Final, TypedDict
from urllib.parse import parse_qsl, urlencode, urlsplit

from msgspec.structs import replace

from matrix.expect.checks import Check
from matrix.expect.observation import Observation
from matrix.kinds.context import Context, Identity
from matrix.kinds.descriptors import Action
from matrix.kinds.drivers.browsing import Browser, best
from matrix.language import scalars as s
from matrix.language.errors import Inconclusive
from matrix.language.fields import PARAMETERS, at_least_one, needs
from matrix.language.filters import FILTERS, plain
from matrix.language.forms import Form
from matrix.language.loose import listed, mapping
from matrix.language.reader import Map
from matrix.language.shapes import Either, Field, ListOf, Obj
from matrix.language.values import as_text, is_number, parse_json
from matrix.wire.cookies import Jar

TOKENS: Final = ("access_token", "refresh_token", "id_token")
CLAIMS: Final = "claims"
RENEW_AT: Final = "renew at"
"""Among a sign-in's values: when its access token is about to expire, on the monotonic clock."""
_OF_THE_GRANT: Final = {
    *("client_id", "client_secret", "scope", "redirect_uri", "state", "response_type", "grant_type", "code"),
    *("code_challenge", "code_challenge_method", "code_verifier", "refresh_token"),
}
_MARGIN: Final = 60.0
_ADVICE: Final = {
    "invalid_client": "check `client_id` and `client_secret`, and whether this client needs `client_auth: post`",
    "unauthorized_client": "check that this client may use the grant: with `login` it is the authorization code",
    "unsupported_grant_type": "with `login` the grant is the authorization code, and without it client credentials",
    "invalid_scope": "check `scope`",
    "access_denied": "check `login`, and that the account is not locked",
}
_CHECK_THE_CLIENT: Final = "check `client_id`, `redirect_uri` and `scope`"


class OauthStep(TypedDict):
    oauth: Mapping[str, Any]


def _complaint(answer: Mapping[str, Any]) -> str:
    code, details = as_text(answer.get("error", "no error code")), answer.get("error_description")
    return f"{code}{f' ({as_text(details)})' if details else ''}; {_ADVICE.get(code, _CHECK_THE_CLIENT)}"


def _claims(token: str) -> Mapping[str, Any]:
    """They come straight from the provider, so the signature is not checked."""
    try:
        return mapping(parse_json(plain(FILTERS["from_base64"](token.split(".")[1]))))
    except (IndexError, ValueError):
        return {}


def _place(url: str) -> tuple[str, str, str]:
    parts = urlsplit(url)
    usual = ":443" if parts.scheme == "https" else ":80"
    return parts.scheme, parts.netloc.lower().removesuffix(usual), parts.path.rstrip("/")


def _only_asks(form: Form, fields: Mapping[str, Any]) -> bool:
    """Whether it has nothing to type, and a hidden field that `login` gives another value."""
    return bool(form.names & fields.keys()) and all(one.kind in ("hidden", "button") for one in form.controls)


class _Grant:
    def __init__(self, spec: Mapping[str, Any], context: Context, seen: Observation) -> None:
        self._spec, self._seen, self._values = spec, seen, context.captures
        self._user, self._vault = context.identity.name, context.resources.vault
        # The provider's cookies are no credentials of the user's, and it gets none of theirs.
        self.browser = Browser(replace(context, identity=Identity(self._user, Jar(), signing_in=True)), seen)
        self._provider: Mapping[str, Any] = {}
        pairs = [(name, as_text(one)) for name, value in spec.get("params", {}).items() for one in listed(value)]
        self._further = f"&{urlencode(pairs, errors='replace')}" if pairs else ""
        """Providers differ on whether they read these when the user comes or when the token is asked for."""

    async def _endpoint(self, key: str, published_as: str) -> str:
        if key in self._spec:
            return str(self._spec[key])
        address = self._spec["issuer"].rstrip("/") + "/.well-known/openid-configuration"
        if not self._provider:
            await self.browser.go({"url": address, "headers": {"Accept": "application/json"}})
            self._provider = mapping(parse_json(self.browser.reply.text))
        if not isinstance(url := self._provider.get(published_as), str):
            told = f"{address} answered {self.browser.reply.status} with no `{published_as}`"
            raise Inconclusive(f"{told}; check `issuer`, or give `{key}`")
        return url

    async def _log_in(self, start: str) -> str:
        """Returns the address that the provider sends the user back to."""
        browser, fields, back = self.browser, self._spec["login"], _place(self._spec["redirect_uri"])
        browser.stops_at = lambda url: _place(url) == back
        await browser.go({"url": start})
        typed, submitted = set[str](), set[frozenset[str]]()
        while browser.arrived is None:
            page = browser.page()
            # What was typed once is not typed again for its own sake: a wrong password would lock the account.
            forms = [
                one for one in page.forms if one.taken(fields, False).keys() - typed and one.names not in submitted
            ]
            forms = forms or [one for one in page.forms if one.names not in submitted and _only_asks(one, fields)]
            form = best(forms or [one for one in page.forms if one.automatic], fields, False)
            if not form and page.onward:
                await browser.go({"url": page.onward})
                continue
            if not form:
                if any(one.taken(fields, False) for one in page.forms):
                    advice = "it asks again, so check the values in `login`, and that the account is not locked"
                elif page.forms:
                    advice = "add to `login` a field of this page, or the name and value of the button to press"
                else:
                    advice = _ADVICE["access_denied"] if submitted else _CHECK_THE_CLIENT
                raise Inconclusive(f"a page of the provider could not be passed; {advice}: {browser.describe(page)}")
            typed |= {name for name, kind in form.taken(fields, False).items() if kind not in ("hidden", "button")}
            submitted.add(form.names)
            await browser.submit(form, fields, hidden_too=not form.taken(fields, False))
        return browser.arrived

    async def _by_code(self) -> str:
        from authlib.oauth2.rfc6749 import errors, parameters
        from authlib.oauth2.rfc7636 import create_s256_code_challenge

        spec, state, verifier = self._spec, token_urlsafe(24), token_urlsafe(48)
        start = parameters.prepare_grant_uri(
            await self._endpoint("authorize_url", "authorization_endpoint"),
            spec["client_id"],
            "code",
            spec["redirect_uri"],
            spec.get("scope"),
            state,
            code_challenge=create_s256_code_challenge(verifier),
            code_challenge_method="S256",
        )
        back = await self._log_in(start + self._further)
        answer = dict(parse_qsl(urlsplit(back).query))
        for credential in (verifier, answer.get("code", "")):
            self._vault.mask(credential)
        try:
            code = parameters.parse_authorization_code_response(back, state)["code"]
        except errors.MissingCodeException:
            raise Inconclusive(f"the provider sent no code to `redirect_uri`: {_complaint(answer)}") from None
        except errors.MismatchingStateException:
            why = "the provider did not send back the `state` that it was given, so its code was not used"
            raise Inconclusive(f"{why}; check that nothing before it alters or caches the redirect") from None
        return parameters.prepare_token_request(
            "authorization_code", redirect_uri=spec["redirect_uri"], code=code, code_verifier=verifier
        )

    async def _redeem(self, body: str) -> str | None:
        """Keep the tokens that the provider gives for a grant, or say why it gave none."""
        from authlib.oauth2.auth import ClientAuth

        url, secret = await self._endpoint("token_url", "token_endpoint"), self._spec.get("client_secret")
        offered = as_text(self._provider.get("token_endpoint_auth_methods_supported", ""))
        usual = "post" if "client_secret_post" in offered and "client_secret_basic" not in offered else "basic"
        method, body = (
            f"client_secret_{self._spec.get('client_auth', usual)}" if secret else "none",
            body + self._further,
        )
        headers = {"Accept": "application/json", "Content-Type": "application/x-www-form-urlencoded"}
        url, signed, body = ClientAuth(self._spec["client_id"], secret, method).prepare("POST", url, headers, body)
        began = time.monotonic()
        try:
            reply = await self.browser.send({"url": url, "headers": signed, "body": body})
        finally:
            self.browser.last.show_nothing()
        answer = mapping(parse_json(reply.text))
        tokens = {name: answer[name] for name in TOKENS if isinstance(answer.get(name), str) and answer[name].strip()}
        for name, token in tokens.items():
            self._vault.add(f"{self._user}.{name}", token, captured=True)
            self._seen.issued.add(token.strip())
        if not reply.ok or "access_token" not in tokens:
            return f"{url} answered {reply.status} with no access token: {_complaint(answer)}"
        self._values.update(tokens)
        if "id_token" in self._values:
            self._values[CLAIMS] = _claims(self._values["id_token"])
        life, expires = parse_json(as_text(answer.get("expires_in"))), _claims(tokens["access_token"]).get("exp")
        if not is_number(life) and expires and is_number(expires):
            life = expires - time.time()
        if is_number(life) and 0 < life < 1e9:
            self._values[RENEW_AT] = began + life - min(life / 2, _MARGIN)
        return None

    async def run(self) -> None:
        """A renewal starts with the values of the last sign-in. If their refresh token is refused, it starts over."""
        from authlib.oauth2.rfc6749.parameters import prepare_token_request

        self._vault.mask(self._spec.get("client_secret", ""))
        if refresh := self._values.get("refresh_token"):
            if not await self._redeem(prepare_token_request("refresh_token", refresh_token=refresh)):
                return
            self._values.clear()
        if "login" in self._spec:
            grant = await self._by_code()
        else:
            grant = prepare_token_request("client_credentials", scope=self._spec.get("scope"))
        if why := await self._redeem(grant):
            raise Inconclusive(why)


async def _observe(step: OauthStep, context: Context, seen: Observation) -> None:
    grant = _Grant(step["oauth"], context, seen)
    try:
        await grant.run()
    except ValueError:
        raise Inconclusive("the provider named an address that is not a URL") from None
    finally:
        grant.browser.rest()
        seen.summary, seen.reproduce = grant.browser.last.summary, None
    seen.offer("granted", "the grant", lambda: True, None)


def _has_a_grant(spec: Map) -> str | None:
    if "login" not in spec:
        unused = spec.keys() & {"redirect_uri", "authorize_url"}
        return f"`{min(unused)}` needs `login`" if unused and "client_secret" not in spec else None
    return None if spec.keys() & {"issuer", "authorize_url"} else "`login` needs `issuer` or `authorize_url`"


def _leaves_the_grant_alone(spec: Map) -> str | None:
    own = mapping(spec.get("params")).keys() & _OF_THE_GRANT
    return f"`params` cannot set `{min(own)}`, which the grant itself sends" if own else None


OAUTH: Final = Field(
    Obj(
        "oauth",
        {
            "issuer": Field(s.URL, "An OpenID Connect provider, which publishes its endpoints"),
            "token_url": Field(s.URL, "The token endpoint, in place of the issuer's"),
            "authorize_url": Field(s.URL, "The authorization endpoint, in place of the issuer's"),
            "client_id": Field(s.FILLED, "The client", required=True),
            "client_secret": Field(s.FILLED, "Its secret, if it has one"),
            "client_auth": Field(
                s.one_of("basic", "post"), "How that is sent; by default `basic`, if the provider has it"
            ),
            "params": Field(PARAMETERS, "Further parameters for the provider, such as `audience` or `resource`"),
            "scope": Field(Either(text=s.FILLED, items=ListOf(s.FILLED)), "What to ask for, such as `openid orders`"),
            "redirect_uri": Field(s.FILLED, "Where the provider sends the user back to; it is not fetched"),
            "login": Field(PARAMETERS, "Fields for the provider's forms; without it, the grant is client credentials"),
        },
        at_least_one("`oauth`", "issuer", "token_url"),
        needs("login", "redirect_uri"),
        needs("client_auth", "client_secret"),
        _has_a_grant,
        _leaves_the_grant_alone,
    ),
    "Sign in with OAuth 2 or OpenID Connect, and send the access token",
)
ACTION: Final = Action(
    value=OAUTH,
    observe=_observe,
    checks={"granted": Check(None, "granted", lambda value, wanted: [])},
    default=lambda expect: {"granted": True},
    written=False,
)
