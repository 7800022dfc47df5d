"""`extra_fields`: fields that the request does not have, and that its sender should not be able to set."""

import random
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, Final

from matrix.expect.observation import Shown
from matrix.kinds.drivers import places
from matrix.kinds.drivers.places import Place
from matrix.language.values import as_text, is_number, made_up_word, to_json
from matrix.plan.probes import probes
from matrix.probes.attacks.probing import Blind, Probe, Prober

_REPLY: Final = "the reply"
_YES: Final = ("true", "1", "t")
_NO: Final = ("false", "0", "f")


def _bare(name: str) -> str:
    return re.sub(r"^is_|^is(?=[A-Z])|[_-]", "", name).lower()


def _members(value: Any) -> Iterator[tuple[str, Any]]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        if isinstance(key, str):
            yield key, item
        yield from _members(item)


def _is_like(found: Any, ours: Any) -> bool:
    if isinstance(ours, bool):
        return as_text(found).lower() in (_YES if ours else _NO)
    return as_text(found) == as_text(ours) or (isinstance(ours, list) and found == ours[0])


def _count(document: Any, name: str, ours: Any) -> int:
    """How often a document has our value. One that could be there anyway counts only under its own name."""
    if isinstance(ours, bool | list) or ours in probes().extra_fields.usual.values():
        return sum(_bare(key) == _bare(name) and _is_like(item, ours) for key, item in _members(document))
    text = document.decode(errors="replace") if isinstance(document, bytes) else as_text(document)
    return len(re.findall(rf"(?<![\w.]){ours}(?!\w)", text))


def _counts(probe: Probe, name: str, ours: Any) -> dict[str, tuple[int, int]]:
    """Before and after, in the reply and in each witness."""
    seen, document = probe.outcome.seen, probe.outcome.seen.value("json")
    reply = document if isinstance(document, dict | list) else seen.value("body")
    found = {_REPLY: (0, _count(reply, name, ours) if probe.status < 400 else 0)}
    for witness, (before, after) in probe.outcome.readings.items():
        found[f"witness `{witness}`"] = _count(before, name, ours), _count(after, name, ours)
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
    for name, value in (pair for document in documents for pair in _members(document)):
        if not isinstance(value, dict | list):
            shown.setdefault(name, value)
    return shown


def _candidates(prober: Prober, control: Probe) -> dict[str, Any]:
    usual = {
        name: _ours(value) if value == "WORD" or is_number(value) else value
        for name, value in probes().extra_fields.usual.items()
    }
    shown = {
        name: _ours(value)
        for name, value in _shown(control).items()
        if not isinstance(value, str | int) or isinstance(value, bool) or name not in usual
    }
    meant = {*prober.attack.allow, *(place.name for place in places.values_of(prober.request))}
    meant |= {name for place in places.objects_of(prober.request) for name in place.value(prober.request)}
    own = prober.control.outcome.request
    if own and (api := prober.steps.session.apis.get(own.get("target", ""))):
        route = api.finder.find(own["method"], own["path"])
        meant |= {name for one in api.operations if one.route == route for name in api.description.request_fields(one)}
    return {name: value for name, value in (usual | shown).items() if name not in meant}


async def _try(prober: Prober, place: Place, ours: Any, control: Probe, keeps_anything: set[str]) -> bool:
    """Returns whether it was shown what became of the field."""

    def send() -> Any:
        return prober.send(str(place), lambda request: place.put(request, ours))

    probe, name = await send(), place.name
    unaltered, counts = _counts(control, name, ours), _counts(probe, name, ours)
    shown = probe.status >= 400 or bool(probe.outcome.readings) or _shows_the_record(prober, control)
    for where, (before, after) in counts.items():
        if after - before <= max(0, unaltered[where][1] - unaltered[where][0]):
            continue
        if where in keeps_anything and where == _REPLY:  # an echo, unless a request without the field gets it too
            if probe.outcome.readings or not _took_its_place(probe, control, name):
                continue
            if _counts(await prober.baseline(), name, ours)[where][1] <= unaltered[where][1]:
                shown = False
                continue
        elif where in keeps_anything and not _overwrote(probe, control, where, name, ours):
            continue
        if isinstance(ours, bool) and (again := _counts(await send(), name, ours)[where])[1] < max(again[0], 1):
            continue  # it may be a flag that each request turns over
        prober.found(
            probe,
            f"{place} can be set: it was sent as ",
            Shown(ours),
            f", and {where} holds that, as the control's does not",
        )
        return True
    return shown


def _shows_the_record(prober: Prober, control: Probe) -> bool:
    """Whether the reply has what was sent, and so would have a field that was kept beside it."""
    body, fields = control.outcome.seen.value("body"), dict(_members(control.outcome.seen.value("json")))
    sent = [place for place in places.values_of(control.request) if place.part not in ("path", "query")]
    return any(
        place.name in fields or (len(text := as_text(place.value(control.request))) > 2 and text in body)
        for place in sent
    )


def _took_its_place(probe: Probe, control: Probe, name: str) -> bool:
    """Whether the reply has our field where the control's has one that the server set."""
    counts = [sum(key == name for key, _ in _members(one.outcome.seen.value("json"))) for one in (control, probe)]
    return 0 < counts[0] == counts[1]


def _overwrote(probe: Probe, control: Probe, where: str, name: str, ours: Any) -> bool:
    """For a store that keeps any field: whether ours took the place of one that the server had set itself."""
    witness = where.split("`")[1]

    def values(one: Probe, moment: int) -> list[Any]:
        return [item for key, item in _members(one.outcome.readings[witness][moment]) if key == name]

    added = [len(values(one, 1)) - len(values(one, 0)) for one in (control, probe)]
    return bool(values(control, 1)) and added[0] == added[1] and any(_is_like(item, ours) for item in values(probe, 1))


async def run(prober: Prober) -> None:
    control, objects = await prober.baseline(), places.objects_of(prober.request)
    candidates = _candidates(prober, control)
    prober.plan_for(len(objects) * len(candidates))
    unseen = []
    for holder in objects:
        nonsense, word = holder.beside(made_up_word()), made_up_word()
        probe = await prober.send("a made-up field", partial(nonsense.put, value=word))
        keeps_anything = {
            where for where, (before, after) in _counts(probe, nonsense.name, word).items() if after > before
        }
        for name, ours in candidates.items():
            if not await _try(prober, holder.beside(name), ours, control, keeps_anything):
                unseen.append(name)
    if not prober.findings:
        await prober.baseline()
        if unseen and not prober.reads:
            advice = "let the step expect a witness `changed` that shows what is stored"
            raise Blind(f"`{unseen[0]}` was accepted, and the reply does not show whether it was kept; {advice}")
