"""What rows and users share: secrets, captures and the step for an exchange."""

from typing import Any

from matrix.importers.credentials import Credentials
from matrix.importers.draft import Draft, Live, identifier, template, unused
from matrix.importers.har.recording import Exchange
from matrix.importers.har.requests import Fill, request_of
from matrix.importers.har.values import Given, Provenance, Sent, looks_like_an_id, path_values
from matrix.language.values import as_text


def capture(step: dict[str, Any], given: Given, secret: bool = False, name: str | None = None) -> str:
    """Have a step capture a value, unless it does. Returns the name."""
    captures, how = step.setdefault("capture", {}), given.how | ({"secret": True} if secret else {})
    known = next((key for key, other in captures.items() if other == how), None)
    name = known or unused(name or identifier(given.name), captures)
    captures[name] = how
    return name


def is_plain_page(exchange: Exchange) -> bool:
    """Whether any user could ask for it: it reads, and names no object."""
    sent = [*path_values(exchange.path), *(Sent(*pair) for pair in exchange.parameters)]
    return exchange.method == "GET" and not any(map(looks_like_an_id, sent))


class Steps:
    def __init__(self, draft: Draft, credentials: Credentials, provenance: Provenance) -> None:
        self.draft, self.credentials, self.provenance = draft, credentials, provenance
        self.secret_of: dict[str, str] = {}
        """What a template calls each credential that has been met."""

    def as_recorded(self, sent: Sent) -> Any:
        """The value itself, or a secret in place of a credential."""
        text = as_text(sent.value)
        if not (
            self.credentials.holds(text)
            if sent.in_path
            else self.credentials.is_one(sent.name, sent.value) or sent.unknown
        ):
            return sent.value
        if text not in self.secret_of:
            stem = identifier(self.credentials.hidden(sent.name))
            name = unused(f"app_{stem}", self.draft.sections["secrets"])
            self.secret_of[text] = self.draft.secret(name)
            where = "a part of a path, after" if sent.in_path else "the value of"
            self.draft.fill_in.append(
                f"{name.upper()} in the environment: {where} `{self.credentials.hidden(sent.name)}`."
            )
        return template(self.secret_of[text])

    def step(self, exchange: Exchange, fill: Fill, as_user: bool) -> dict[str, Any]:
        step = {"http": request_of(exchange, fill, self.credentials, as_user)}
        return step if exchange.status in (200, 206, 304) else step | {"expect": {"status": exchange.status}}

    def title(self, exchange: Exchange, path: Live) -> str:
        shown = path.partition("?")[0].split("/")
        names = ["{" + part.partition(" }}")[0].rpartition(".")[2] + "}" if "${{" in part else part for part in shown]
        return f"{exchange.method} {'/'.join(names)}"
