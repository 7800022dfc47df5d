"""A row for each call, in the order of the recording."""

import html
from typing import Any

from msgspec import Struct, field

from matrix.importers.draft import FREE_TEXT, Live, literal, template
from matrix.importers.har.recording import Exchange
from matrix.importers.har.sessions import Sender, Way
from matrix.importers.har.steps import Steps, capture, is_plain_page
from matrix.importers.har.users import Users
from matrix.importers.har.values import Given, Sent, fields_of, looks_like_an_id
from matrix.language.names import is_among
from matrix.language.types import BUILT_IN_USERS
from matrix.language.values import as_text, to_json
from matrix.secrets.names import CSRF


class _Row(Struct, eq=False):
    exchange: Exchange
    sender: Sender | None
    step: dict[str, Any] = field(default_factory=dict)
    setup: dict[Exchange, dict[str, Any]] = field(default_factory=dict)
    needs: list[str] = field(default_factory=list)
    todo: list[str] = field(default_factory=list)
    names_an_object: bool = False
    has_own_id: bool = False
    """It holds an id from its user's own write or sign-in, so a twin would have another."""
    has_a_key: bool = False
    """It has a credential in its query."""
    private: str = ""
    """The recorded text that it adds a private word to."""

    @property
    def id(self) -> str:
        return f"R{self.exchange.number}"


def _shows(exchange: Exchange, write: Exchange, text: str) -> bool:
    spellings = (text, html.escape(text), to_json(text)[1:-1])
    return exchange.number >= write.number and any(one in exchange.reply for one in spellings)


class Rows:
    def __init__(self, steps: Steps, users: dict[Way, Users], calls: list[Exchange]) -> None:
        self._calls = calls
        self._steps, self._users, self._draft = steps, users, steps.draft
        self._rows: dict[Exchange, _Row] = {}
        self._typed: set[str] = set()
        """What was sent in writes, such as the name of a new thing."""

    def _csrf(self, row: _Row, sent: Sent) -> Any:
        value, steps = as_text(sent.value), self._steps
        if row.sender and (token := self._users[row.sender.way].csrf(value)):
            return token
        if not row.sender and (given := steps.provenance.csrf_source(value)) and given.exchange.method == "GET":
            page = row.setup.setdefault(given.exchange, steps.step(given.exchange, steps.as_recorded, False))
            return template(f"vars.{capture(page, given, name='csrf')}")
        name = steps.credentials.hidden(sent.name)
        row.todo.append(f"Capture `{name}` in each user's `sign_in`: no page that any user could ask for gave it.")
        return "unknown"

    def _captured(self, row: _Row, sent: Sent, given: Given) -> Any:
        secret = self._steps.credentials.is_one(given.name, given.value) and len(as_text(given.value)) >= 8
        if source := self._rows.get(given.exchange):
            row.needs.append(source.id)
            row.names_an_object |= not secret
            row.has_own_id |= not secret and source.exchange.writes and source.sender == row.sender
            if given.by_position and row.exchange.writes:
                row.todo.append(f"It changes whatever {source.id} lists at {given.how['json']}; make sure of that.")
            return template(f"needs.{source.id}.{capture(source.step, given, secret)}")
        if not row.sender or given.exchange not in row.sender.way.sign_ins:
            return None
        name = self._users[row.sender.way].from_sign_in(given, secret)
        row.names_an_object |= not secret
        row.has_own_id |= not secret
        return template(f"user.{name}" if secret else f"users.{row.sender.user}.{name}")

    def _fill(self, row: _Row, sent: Sent) -> Any:
        text = as_text(sent.value)
        if CSRF.search(sent.name) and not sent.in_path and text:
            return self._csrf(row, sent)
        given = self._steps.provenance.source_of(sent, row.exchange)
        fits = given and (not sent.in_json or isinstance(given.value, str) == isinstance(sent.value, str))
        if given and fits and (filled := self._captured(row, sent, given)):
            return filled
        filled = self._steps.as_recorded(sent)
        if filled is not sent.value:
            row.has_a_key |= (sent.name, sent.value) in row.exchange.parameters
            row.names_an_object |= sent.in_path  # it may be an id after all
        elif looks_like_an_id(sent):
            row.names_an_object = True
            self._draft.notes.append(f"{row.id} has an id as it was recorded, since no earlier reply gave it.")
        elif sent.in_path and text and (text in self._typed or (row.sender and text == row.sender.name)):
            row.names_an_object = True
        return filled

    def _make_private(self, row: _Row) -> None:
        """Only where the recording shows the text coming back: a word that never does would leave the row blind."""
        request = row.step["http"]
        fields = request.get("json", request.get("form"))
        if not (row.sender and row.exchange.writes and isinstance(fields, dict)) or not self._denied(row, set()):
            return
        for name in FREE_TEXT:
            text = fields.get(name)
            if type(text) is str and text.strip() and any(_shows(one, row.exchange, text) for one in self._calls):
                fields[name], row.private = Live(literal(text) + template(f"private.{row.sender.user}", " ")), text
                return

    def _sweep(self, earlier: list[_Row]) -> str:
        """It repeats, as everyone, the reads that were made while the private words were there."""
        start = next(at for at, row in enumerate(earlier) if row.private)
        reads = [row for row in earlier if row.exchange.method == "GET" and row.sender and not row.todo]
        needs = [earlier[start].id, *(row.id for row in reads)]
        self._draft.fill_in.append("Texts with `private.…` must reach no other user. Take it out of those that may.")
        title = "Nobody reads what is another's"
        return self._draft.add("sweep", title=title, level="security", needs=needs, after=[earlier[-1].id], sweep="app")

    def add(self, exchange: Exchange, sender: Sender | None) -> None:
        row = _Row(exchange, sender)
        row.step = self._steps.step(exchange, lambda sent: self._fill(row, sent), as_user=bool(sender))
        if exchange.body.lost:
            row.todo.append("Its body is not wholly in the recording, is not text, or has several files in a field.")
        if exchange.writes:
            self._typed |= {as_text(sent.value) for sent in fields_of(exchange) if "name" in sent.name.lower()}
        self._make_private(row)
        self._rows[exchange] = row

    def without_repeats(self) -> int:
        """Drop a read that was made since the last write, unless it gives a value. Returns how many."""
        seen, before = set[tuple[Any, str]](), len(self._rows)
        for row in list(self._rows.values()):
            key = row.sender and row.sender.user, as_text(row.step["http"])
            if row.exchange.writes:
                seen.clear()
            elif key in seen and "capture" not in row.step:
                del self._rows[row.exchange]
            seen.add(key)
        return before - len(self._rows)

    def _denied(self, row: _Row, public: set[str]) -> list[str]:
        exchange = row.exchange
        if exchange.route in public or is_among(self._draft.source.options.public, exchange.route):
            return []
        if not row.sender:
            return ["anonymous", "forged"] if row.has_a_key else []
        others = [self._users[row.sender.way].other] if row.names_an_object else []
        from_a_form = exchange.method == "POST" and row.sender.way.cookies and exchange.body.form is not None
        return [*others, "anonymous", "forged", *(["cross_site"] if from_a_form else [])]

    def write(self) -> None:
        rows, last = list(self._rows.values()), None
        public = {row.exchange.route for row in rows if not (row.sender or row.has_a_key) and row.exchange.status < 300}
        words = [row for row in rows if row.private]
        reads = [row for row in rows if row.exchange.method == "GET" and row.sender and not row.todo]
        showing = [row for row in reads if any(_shows(row.exchange, one.exchange, one.private) for one in words)]
        for at, row in enumerate(rows, 1):
            denied = self._denied(row, public)
            self._draft.add(
                row.id,
                title=self._steps.title(row.exchange, row.step["http"]["path"]),
                level="security" if denied else None,
                todo=" ".join(dict.fromkeys(row.todo)),
                writes=row.exchange.writes,
                needs=list(dict.fromkeys(row.needs)),
                after=[last] if last and last not in row.needs else None,
                **{"as": row.sender.user if row.sender else None},
                setup=list(row.setup.values()),
                http=row.step["http"],
                denied=denied,
                attacks=["swap"] if row.has_own_id and set(denied) - set(BUILT_IN_USERS) else None,
                expect=row.step.get("expect"),
                capture=row.step.get("capture"),
            )
            last = self._sweep(rows[:at]) if showing and row is showing[-1] else row.id
        for way, users in self._users.items():
            own = [row for row in rows if row.sender and row.sender.way is way and not (row.needs or row.todo)]
            pages = [row for row in own if is_plain_page(row.exchange) and not row.names_an_object]
            pages = [row for row in pages if "expect" not in row.step]
            if page := min(pages, key=lambda row: not self._denied(row, public), default=None):
                users.check = page.step["http"]
                self._draft.add(f"{users.other}-is-let-in", **{"as": users.other}, http=users.check)
            else:
                self._draft.fill_in.append(f"A row that works `as: {users.other}`, to show that their refusals count.")
