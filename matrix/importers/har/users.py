"""The `flows` and `users` for one way of signing in."""

from typing import Any
from urllib.parse import urlsplit

from matrix.importers.draft import Live, identifier, template, unused
from matrix.importers.har.recording import Exchange
from matrix.importers.har.sessions import Way, basic_login, name_of, password_of, tokens_of
from matrix.importers.har.steps import Steps, capture, is_plain_page
from matrix.importers.har.values import Given, Sent
from matrix.language.forms import read_page
from matrix.language.values import as_text, to_json
from matrix.secrets.names import CSRF


class Users:
    def __init__(self, way: Way, other: str, steps: Steps, own: list[Exchange]) -> None:
        """`own` has the exchanges of those who signed in this way. `other` is a second user, who made none."""
        self.way, self.other, self._steps, self._own = way, other, steps, set(own)
        self._before: dict[Exchange, dict[str, Any]] = {}
        self._after: dict[Exchange, dict[str, Any]] = {}
        self._sign_in: dict[str, Any] = {}
        self._sign_out: dict[str, Any] = {}
        self._headers: dict[str, Live] = {}
        """Those that come from the sign-in."""
        self.check: dict[str, Any] | None = None
        for sign_in in way.sign_ins:
            name, password = name_of(sign_in), password_of(sign_in)
            assert password
            user = way.users[as_text(name.value) if name else ""]
            steps.secret_of.setdefault(as_text(password.value), steps.draft.secret(f"{user}_password"))

    def _capture(self, step: dict[str, Any], given: Given, secret: bool, name: str | None = None) -> str:
        """A name stands for one capture in the whole flow."""
        steps = [*self._before.values(), self._sign_in, *self._after.values()]
        taken = {key for one in steps if one is not step for key in one.get("capture", ())} | {"name", "password"}
        return capture(step, given, secret, unused(name or identifier(given.name), taken))

    def _from_page(self, given: Given, pages: dict[Exchange, dict[str, Any]]) -> Live:
        if given.exchange not in pages:
            pages[given.exchange] = self._steps.step(given.exchange, self._steps.as_recorded, as_user=True)
        return template(f"user.{self._capture(pages[given.exchange], given, False, 'csrf')}")

    def from_sign_in(self, given: Given, secret: bool) -> str:
        return self._capture(self._sign_in, given, secret and len(as_text(given.value)) >= 8)

    def csrf(self, value: str) -> Live | None:
        """A user's own token: `denied` needs it, or they would be refused for sending another's."""
        provenance = self._steps.provenance
        if not self.way.sign_in or not (source := provenance.csrf_source(value)):
            return None
        alike = [one for one in provenance.csrf if one.how == source.how]
        if given := next((one for one in alike if one.exchange in self.way.sign_ins), None):
            return template(f"user.{self._capture(self._sign_in, given, False, 'csrf')}")
        pages = [one for one in alike if one.exchange in self._own and is_plain_page(one.exchange)]
        if pages:
            return self._from_page(pages[0], self._after)
        earlier = source.exchange not in self._own and is_plain_page(source.exchange)
        return self._from_page(source, self._before) if earlier else None

    def sign_in(self, exchange: Exchange) -> None:
        name, password, steps = name_of(exchange), password_of(exchange), self._steps

        def fill(sent: Sent) -> Any:
            for var, field in (("password", password), ("name", name)):
                if field and (sent.name, sent.value) == field[:2]:
                    return template(f"vars.{var}")
            given = steps.provenance.source_of(sent, exchange)
            if CSRF.search(sent.name) and not sent.in_path:
                given = steps.provenance.csrf_source(as_text(sent.value))
            if given and given.exchange.method == "GET":
                if not CSRF.search(sent.name):
                    page = self._before.setdefault(given.exchange, steps.step(given.exchange, steps.as_recorded, True))
                    return template(f"user.{self._capture(page, given, False)}")
                return self._from_page(given, self._before)
            return steps.as_recorded(sent)

        self._sign_in |= steps.step(exchange, fill, as_user=False)
        if exchange.status >= 300 and len(exchange.path) > 1 and exchange.path not in exchange.location:
            back = self._sign_in["http"]["path"].partition("?")[0]  # where a wrong password is often sent
            self._sign_in["expect"]["headers"] = {"Location": {"not_contains": Live(back)}}

    def _capture_tokens(self) -> None:
        for header, (prefix, value) in self.way.headers.items():
            for sign_in in self.way.sign_ins:
                given = self._steps.provenance.given_by(sign_in, value)
                if given := given or next((one for one in tokens_of(sign_in) if one.value == value), None):
                    self._headers[header] = template(f"user.{self.from_sign_in(given, secret=True)}", prefix)

    def sign_out(self, exchange: Exchange) -> None:
        def fill(sent: Sent) -> Any:
            if CSRF.search(sent.name) and (token := self.csrf(as_text(sent.value))):
                return token
            given = self._steps.provenance.source_of(sent, exchange)
            if given and given.exchange in self.way.sign_ins:
                return template(
                    f"user.{self.from_sign_in(given, self._steps.credentials.is_one(sent.name, sent.value))}"
                )
            return self._steps.as_recorded(sent)

        self._sign_out = self._steps.step(exchange, fill, as_user=True)

    def _user(self, user: str, flow: str) -> dict[str, Any]:
        draft, spec, wanted = self._steps.draft, dict[str, Any](), []
        name, password = template(f"env.{user.upper()}_NAME"), f"{user}_password"
        if self.way.sign_in:
            login = {"name": name} if name_of(self.way.sign_in) else {}
            spec["sign_in"] = [{"use": flow, "with": login | {"password": template(draft.secret(password))}}]
            wanted += [f"{user}_{key}" for key in (*login, "password")]
        for header, (prefix, value) in self.way.headers.items():
            pair = basic_login(value) if prefix.lower() == "basic " else None
            if header in self._headers:
                spec.setdefault("headers", {})[header] = self._headers[header]
            elif pair and len(pair[1]) > 1:
                spec["basic"] = {"user": name, "password": template(draft.secret(password))}
                wanted += [f"{user}_name", password]
            elif pair:  # a key in place of the name
                spec["basic"] = {"user": template(draft.secret(f"{user}_key")), "password": pair[1] and "x"}
                wanted.append(f"{user}_key")
            else:
                secret = f"{user}_{'token' if prefix else identifier(self._steps.credentials.hidden(header))}"
                spec.setdefault("headers", {})[header] = template(draft.secret(secret), prefix)
                wanted.append(secret)
        whose = (
            "a second account, with no right to the first one's things"
            if user == self.other
            else "the account that was recorded"
        )
        draft.fill_in.append(f"{' and '.join(dict.fromkeys(map(str.upper, wanted)))} in the environment: {whose}.")
        return (
            spec
            | ({"sign_out": [self._sign_out]} if self._sign_out else {})
            | ({"check": self.check} if self.check else {})
        )

    def _as_a_form(self, sign_in: Exchange, calls: list[Exchange]) -> dict[str, Any] | None:
        """One `form` step, if a page had the sign-in's form and nothing else takes a value from the two."""
        sent, password = self._sign_in["http"].get("form"), password_of(sign_in)
        rest = to_json([self._steps.draft.rows, self._sign_out, list(self._after.values())])
        given = [name for step in self._before.values() for name in step.get("capture", ())]
        if not sent or not password or "capture" in self._sign_in or any(f"user.{name} " in rest for name in given):
            return None
        for page in reversed([one for one in calls if one.number < sign_in.number and is_plain_page(one)]):
            try:
                forms = read_page(page.reply, page.origin + page.path).forms if password.name in page.reply else []
                forms = [one for one in forms if urlsplit(one.submission({}, False).url).path == sign_in.path]
            except ValueError:  # an address in the page is not one
                continue
            for form in (one for one in forms if sent.keys() <= one.names):
                typed = {one.name for one in form.controls if one.kind != "hidden"}
                request = self._steps.step(page, self._steps.as_recorded, as_user=True)["http"]
                if request.keys() == {"target", "path"}:
                    return {"form": {**request, "fields": {name: sent[name] for name in sent if name in typed}}}
        return None

    def write(self, calls: list[Exchange]) -> None:
        sections = self._steps.draft.sections
        flow = unused("sign_in", sections["flows"])
        if self.way.sign_in:
            self._capture_tokens()
            sign_in = {key: self._sign_in[key] for key in ("http", "expect", "capture") if key in self._sign_in}
            form = self._as_a_form(self.way.sign_in, calls)
            sections["flows"][flow] = {
                "with": ["name", "password"] if name_of(self.way.sign_in) else ["password"],
                "steps": [*([form] if form else [*self._before.values(), sign_in]), *self._after.values()],
            }
        for user in (*self.way.users.values(), self.other):
            sections["users"][user] = self._user(user, flow)
