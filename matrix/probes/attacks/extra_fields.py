"""`extra_fields`: fields that the request does not have, and that its sender should not be able to set."""

import random
import re
from collections.abc import Iterator
from contextlib import aclosing
from functools import partial
from typing import Any, Final, NamedTuple

from msgspec import Struct

from matrix.expect.observation import Shown
from matrix.language import scalars as s
from matrix.language.loose import listed
from matrix.language.shapes import Field, ListOf, Obj
from matrix.language.values import as_text, is_number, made_up_word, members, to_json
from matrix.plan.attacks import Candidate
from matrix.probes import places
from matrix.probes.data import probes
from matrix.probes.places import Place
from matrix.probes.probing import AttackKind, Blind, Probe, Prober

_REPLY: Final = "the reply"
_YES: Final = ("true", "1", "t")
_NO: Final = ("false", "0", "f")
_ITS_OWN_KEY = re.compile(r"(?i)_?(id|pk|uuid|guid|key|slug)")
"""With another record's value there, a write could overwrite that record."""
_A_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}.*|1[0-9]{9}([0-9]{3})?")
_FORMATS: Final = {"email": "{}@example.invalid", "date": "2091-03-07", "date-time": "2091-03-07T05:11:13Z"}
_OF_OTHERS: Final = 3
"""So many of the values that other records have are tried in a field."""


class _Options(Struct):
    allow: list[str] = []


class _Extra(NamedTuple):
    name: str
    value: Any
    common: bool
    """The value could be there anyway, so it counts only under its own name."""


def _bare(name: str) -> str:
    return re.sub(r"^is_|^is(?=[A-Z])|[_-]", "", name).lower()


def _is_like(found: Any, ours: Any) -> bool:
    if isinstance(ours, bool):
        return as_text(found).lower() in (_YES if ours else _NO)
    return as_text(found) == as_text(ours) or (isinstance(ours, list) and found == ours[0])


def _count(document: Any, extra: _Extra) -> int:
    """How often a document has our value."""
    if extra.common:
        name = _bare(extra.name)
        return sum(_bare(key) == name and _is_like(item, extra.value) for key, item in members(document))
    text = document.decode(errors="replace") if isinstance(document, bytes) else as_text(document)
    ours = as_text(extra.value)
    return len(re.findall(rf"(?<![\w.]){re.escape(ours)}(?!\w)", text)) if ours in text else 0


def _counts(probe: Probe, extra: _Extra) -> dict[str, tuple[int, int]]:
    """Before and after, in the reply and in each witness."""
    seen, document = probe.outcome.seen, probe.outcome.seen.value("json")
    reply = document if isinstance(document, dict | list) else seen.value("body")
    found = {_REPLY: (0, _count(reply, extra) if probe.status < 400 else 0)}
    for witness, (before, after) in probe.outcome.readings.items():
        found[f"witness `{witness}`"] = _count(before, extra), _count(after, extra)
    return found


def _ours(shown: Any) -> Any:
    """A value of the same type that the server would not have chosen."""
    if isinstance(shown, bool):
        return not shown
    return random.randrange(1_100_000, 1_900_000) if is_number(shown) else made_up_word()


def _shown(control: Probe) -> dict[str, Any]:
    """The fields of its reply, and those of what it added to a witness or changed there."""
    documents = [control.outcome.seen.value("json")]
    for before, after in control.outcome.readings.values():
        old = {to_json(item) for item in before} if isinstance(before, list) else set()
        documents.append([item for item in after if to_json(item) not in old] if isinstance(after, list) else after)
    shown: dict[str, Any] = {}
    for name, value in (pair for document in documents for pair in members(document)):
        if not isinstance(value, dict | list):
            shown.setdefault(name, value)
    return shown


def _of_others(control: Probe, shown: dict[str, Any]) -> Iterator[_Extra]:
    """What the witnesses show in the same field of other records, such as another role's id."""
    values: dict[str, dict[str, Any]] = {}
    for name, value in (pair for before, _ in control.outcome.readings.values() for pair in members(before)):
        plain = isinstance(value, str | int) and not isinstance(value, bool) and not _ITS_OWN_KEY.fullmatch(name)
        if plain and name in shown and value != shown[name] and not _A_TIME.fullmatch(as_text(value)):
            values.setdefault(name, {})[as_text(value)] = value
    for name, found in values.items():
        yield from (_Extra(name, value, True) for value in list(found.values())[:_OF_OTHERS])


def _described(prober: Prober) -> dict[str, dict[str, Any]]:
    """The fields of the operation's `openapi` request."""
    own = prober.control.outcome.request
    if not own or not (api := prober.steps.session.apis.get(own.get("target", ""))):
        return {}
    route = api.finder.find(own["method"], own["path"])
    return next((api.description.request_fields(one) for one in api.operations if one.route == route), {})


def _candidates(prober: Prober, control: Probe, described: dict[str, dict[str, Any]]) -> list[_Extra]:
    shown, found = _shown(control), list[_Extra]()
    for name, value in probes().extra_fields.usual.items():
        made_up = value == "WORD" or is_number(value)
        if not (isinstance(value, bool) and isinstance(shown.get(name), bool)):
            found.append(_Extra(name, _ours(value) if made_up else value, not made_up))
    usual = {one.name for one in found}
    found += [_Extra(name, _ours(value), isinstance(value, bool)) for name, value in shown.items() if name not in usual]
    found += _of_others(control, shown)
    for name, schema in described.items():
        found += _fitting(name, schema, shown.get(name), prober)
    request = prober.request
    meant = {*prober.options(_Options).allow, *(place.name for place in places.values_of(request))}
    meant |= {name for place in places.objects_of(request) for name in place.value(request)}
    return list({to_json(list(one[:2])): one for one in found if one.name not in meant}.values())


def _fitting(name: str, schema: dict[str, Any], shown: Any, prober: Prober) -> Iterator[_Extra]:
    """Values that a described field takes, and that it does not have."""
    description = prober.steps.session.apis[prober.request["target"]].description
    branches = [one for key in ("anyOf", "oneOf", "allOf") for one in listed(schema.get(key))]
    for one in (schema, *map(description.resolved, branches)):
        kinds, current = listed(one.get("type")), one.get("default", schema.get("default")) if shown is None else shown
        if "enum" in one:
            others = [value for value in listed(one["enum"]) if value not in (current, None)]
            yield from (_Extra(name, value, True) for value in others[-_OF_OTHERS:])
        elif "boolean" in kinds:
            yield _Extra(name, as_text(current).lower() not in _YES, True)
        elif "integer" in kinds or "number" in kinds:
            yield _Extra(name, one["maximum"], True) if "maximum" in one else _Extra(name, _ours(0), False)
        elif "string" in kinds:
            word = made_up_word()
            yield _Extra(name, _FORMATS.get(one.get("format", ""), "{}").format(word)[: one.get("maxLength")], False)
        elif "array" in kinds:
            yield _Extra(
                name, listed(description.resolved(one.get("items")).get("enum"))[-1:] or [made_up_word()], True
            )


class _Came(NamedTuple):
    """What came of one extra field."""

    probe: Probe
    shown: bool
    """It was seen whether the field was kept."""
    kept_in: str | None = None


async def _try(prober: Prober, place: Place, extra: _Extra, control: Probe, keeps_anything: set[str]) -> _Came:
    send, name = partial(prober.send, str(place), partial(place.put, value=extra.value)), extra.name
    probe = await send()
    unaltered, counts = _counts(control, extra), _counts(probe, extra)
    shown = probe.status >= 400 or bool(probe.outcome.readings) or _shows_the_record(prober, control)
    for where, (before, after) in counts.items():
        if after - before <= max(0, unaltered[where][1] - unaltered[where][0]):
            continue
        if where in keeps_anything and where == _REPLY:  # an echo, unless a request without the field gets it too
            if probe.outcome.readings or not _took_its_place(probe, control, name):
                continue
            if _counts(await prober.baseline(untouched=False), extra)[where][1] <= unaltered[where][1]:
                shown = False
                continue
        elif where in keeps_anything and not _overwrote(probe, control, where, name, extra.value):
            continue
        if extra.common and (again := _counts(await send(), extra)[where])[1] < max(again[0], 1):
            continue  # it may be a flag that each request turns over
        await prober.start_afresh()  # or later probes would meet this value
        return _Came(probe, True, where)
    return _Came(probe, shown)


def _shows_the_record(prober: Prober, control: Probe) -> bool:
    """Whether the reply has what was sent, and so would have a field that was kept beside it."""
    body, fields = control.outcome.seen.value("body"), dict(members(control.outcome.seen.value("json")))
    sent = [place for place in places.values_of(control.request) if place.in_body]
    return any(
        place.name in fields or (len(text := as_text(place.value(control.request))) > 2 and text in body)
        for place in sent
    )


def _took_its_place(probe: Probe, control: Probe, name: str) -> bool:
    """Whether the reply has our field where the control's has one that the server set."""
    counts = [sum(key == name for key, _ in members(one.outcome.seen.value("json"))) for one in (control, probe)]
    return 0 < counts[0] == counts[1]


def _overwrote(probe: Probe, control: Probe, where: str, name: str, ours: Any) -> bool:
    """For a store that keeps any field: whether ours took the place of one that the server had set itself."""
    witness = where.split("`")[1]

    def values(one: Probe, moment: int) -> list[Any]:
        return [item for key, item in members(one.outcome.readings[witness][moment]) if key == name]

    added = [len(values(one, 1)) - len(values(one, 0)) for one in (control, probe)]
    return bool(values(control, 1)) and added[0] == added[1] and any(_is_like(item, ours) for item in values(probe, 1))


def _is_usual(name: str) -> bool:
    return _bare(name) in map(_bare, probes().extra_fields.usual)


async def run(prober: Prober) -> None:
    control, objects, described = await prober.baseline(), places.objects_of(prober.request), _described(prober)
    extras = _candidates(prober, control, described)
    prober.plan_for(len(objects) * len(extras))
    unseen, kept = [], set[Place]()
    for holder in objects:
        nonsense = _Extra(made_up_word(), made_up_word(), False)
        probe = await prober.send("a made-up field", partial(holder.beside(nonsense.name).put, value=nonsense.value))
        keeps_anything = {where for where, (before, after) in _counts(probe, nonsense).items() if after > before}
        tries = (partial(_try, prober, holder.beside(one.name), one, control, keeps_anything) for one in extras)
        async with aclosing(prober.in_order(tries)) as replies:
            for extra in extras:
                came, place = await anext(replies), holder.beside(extra.name)
                unseen += [] if came.shown else [extra.name]
                if not came.kept_in or place in kept:
                    continue
                kept.add(place)
                if extra.name in described and not _is_usual(extra.name):
                    advice = "if that is meant, list it in `{extra_fields: {allow: […]}}`"
                    prober.open[f"the field {extra.name}"] = f"{place} of {prober.route} can be set; {advice}"
                else:
                    told = f", and {came.kept_in} holds that, as the control's does not"
                    prober.found(came.probe, f"{place} can be set: it was sent as ", Shown(extra.value), told)
    if not prober.findings:
        await prober.baseline(untouched=False)
        if unseen and not prober.reads:
            advice = "let the step expect a witness `changed` that shows what is stored"
            raise Blind(f"`{unseen[0]}` was accepted, and the reply does not show whether it was kept; {advice}")


def _hindrance(candidate: Candidate) -> str | None:
    request = places.opened(candidate.step.request)
    if places.is_unknown(request) or places.objects_of(request):
        return None
    return "the request has no JSON object, form or GraphQL variables"


ATTACK: Final = AttackKind(
    name="extra_fields",
    doc="Fields that are not sent",
    tags=("owasp:API3", "cwe:915"),
    in_all=True,
    options=Obj(
        "extra_fields",
        {"allow": Field(ListOf(s.FIXED, single=True, templated=False), "Fields that may be set")},
        empty=False,
    ),
    hindrance=_hindrance,
    run=run,
)
