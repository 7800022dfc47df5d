"""A browser's recording (HAR): a row for each call to the app, as the user who made it and as those who may not."""

import re
from collections import Counter
from typing import Any, Final

from matrix.importers.credentials import Credentials
from matrix.importers.draft import Draft, Source, template, unused
from matrix.importers.har.recording import Exchange, exchanges_of, header
from matrix.importers.har.rows import Rows
from matrix.importers.har.sessions import Sessions, Way, learn_credentials
from matrix.importers.har.sifting import own_origin, why_left_out
from matrix.importers.har.steps import Steps
from matrix.importers.har.users import Users
from matrix.importers.har.values import Provenance, fields_of
from matrix.language.errors import UsageError
from matrix.language.names import is_among
from matrix.secrets.names import CSRF, SIGN_IN

_BAD_CSRF_TOKEN: Final = "(?i)invalid.?(csrf|authenticity)|csrf token (is )?(missing|mismatch|invalid)"


def _path_in(url: str) -> str:
    return re.sub(r"^\w+://[^/]*|[?#;].*", "", url)


def _sign_in_pages(calls: list[Exchange], ways: list[Way], credentials: Credentials) -> list[str]:
    """Where a site with cookies sends those whom it does not know."""
    sign_ins = [way.sign_in for way in ways if way.sign_in and way.cookies]
    paths = [_path_in(url) for one in calls for url in (one.location, header(one.headers, "referer"))]
    paths = [one.path for one in sign_ins] + [path for path in paths if SIGN_IN.search(path.rstrip("/").split("/")[-1])]
    return [path for path in dict.fromkeys(paths) if len(path) > 1 and not credentials.holds(path)]


def _target(draft: Draft, origin: str, calls: list[Exchange], pages: list[str]) -> None:
    options = draft.source.options
    draft.sections["vars"]["app_url"] = (options.url or origin).rstrip("/")
    target: dict[str, Any] = {"url": template("vars.app_url")}
    if options.ca:
        target["ca"] = options.from_folder(options.ca)
    if any(header(one.headers, "origin") == origin for one in calls) and not _path_in(
        draft.sections["vars"]["app_url"]
    ):
        target["headers"] = {"Origin": template("vars.app_url")}  # CSRF checks look for it
    if pages:
        redirects = [{"status": [302, 303, 307], "headers": {"Location": {"contains": page}}} for page in pages]
        target["refused"] = [{"status": [401, 403, 404]}, *redirects]
        if any(CSRF.search(sent.name) for one in calls for sent in fields_of(one)):
            target["refused"].append({"status": [400, 419, 422], "body": {"matches": _BAD_CSRF_TOKEN}})
    draft.sections["targets"]["app"] = target
    if not options.url:
        draft.fill_in.append(f"`vars.app_url` is the recording's {origin}. Make sure that it is yours to test.")


def _advise(draft: Draft) -> None:
    if any("writes" in row for row in draft.rows):
        draft.fill_in.append("A witness for each write, as `expect: {changed: […]}`.")
    if any("denied" in row for row in draft.rows):
        draft.fill_in.append("Who is `denied` is a guess. Take out those who may make a call, or import with --public.")


def read(source: Source) -> Draft | None:
    if (exchanges := exchanges_of(source)) is None:
        return None
    draft, options, credentials = Draft(source, source.path.stem), source.options, learn_credentials(exchanges)
    draft.sections |= {key: {} for key in ("vars", "secrets", "targets", "flows", "users")}
    origin, left_out, calls = own_origin(exchanges, source), Counter[str](), []
    for exchange in exchanges:
        elsewhere = exchange.origin not in ("", origin)
        if why := f"to {credentials.hidden(exchange.origin)}" if elsewhere else why_left_out(exchange):
            left_out[why] += 1
        else:
            calls.append(exchange)
    for flag, patterns in (("--only", options.only), ("--public", options.public)):
        for pattern in patterns:
            if not any(is_among([pattern], one.route) for one in calls):
                raise UsageError(f"{flag} '{pattern}' matches no call in {source.path}")
    sessions, provenance = Sessions(calls, left_out, draft.notes), Provenance(calls, credentials)
    pages, steps = _sign_in_pages(calls, sessions.ways, credentials), Steps(draft, credentials, provenance)
    users: dict[Way, Users] = {}
    for way in sessions.ways:
        own = [exchange for exchange, sender in sessions.senders.items() if sender and sender.way is way]
        users[way] = Users(way, unused("other", [one.other for one in users.values()]), steps, own)
    rows = Rows(steps, users, calls)
    for exchange in calls:
        for way, its_users in users.items():
            if exchange is way.sign_in:
                its_users.sign_in(exchange)
            elif exchange is way.sign_out:
                its_users.sign_out(exchange)
        if exchange in sessions.senders:
            if _path_in(exchange.location) in pages and not exchange.writes:
                left_out["refused or failed"] += 1
            elif not options.keeps(exchange.route):
                left_out["outside --only"] += 1
            else:
                rows.add(exchange, sessions.senders[exchange])
        provenance.note(exchange)
    left_out["repeated reads"] = rows.without_repeats()
    rows.write()
    counts = "; ".join(f"{why}: {count}" for why, count in left_out.most_common() if count)
    if not draft.rows:
        raise UsageError(f"{source.path} has no call to make a row of. Left out were {counts}")
    for its_users in users.values():
        its_users.write(calls)
    _target(draft, origin, calls, pages)
    _advise(draft)
    if not any(one.reply for one in calls):
        draft.notes.append("The recording has no reply bodies, so nothing could be captured from one.")
    if counts:
        draft.notes.insert(0, f"Left out {left_out.total()} of {len(exchanges)} requests. {counts}.")
    return draft
