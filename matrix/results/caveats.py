"""What makes a run show less than it seems to. This reads results alone, so shards and pytest get the same ones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Final

from matrix.language.errors import Inconclusive, closest
from matrix.language.names import is_like
from matrix.language.queries import query
from matrix.language.values import json_or_text
from matrix.results import access, gaps
from matrix.results.format import (
    SCHEMA,
    Caveat,
    Instrument,
    ProofInfo,
    RequestResult,
    Results,
    RowResult,
    RunInfo,
    outcome,
)

_HINTS: Final = 5
"""So many blind routes get the name of a near one. Finding it takes a look at all the others."""


def _maybe(name: str, known: Iterable[str]) -> str:
    return f"did you mean `{close}`? If not, " if (close := closest(name, known)) else ""


def _paths_in(value: Any, stem: str = "$") -> Iterator[str]:
    for key, item in value.items() if isinstance(value, dict) else ():
        yield f"{stem}.{key}"
        yield from _paths_in(item, f"{stem}.{key}")


class _Registered:
    """All that registered anywhere in a run."""

    def __init__(self, run: RunInfo, tests: list[RowResult]) -> None:
        self._rows = [*run.get("routines", ()), *tests]
        self._names: dict[tuple[str, str], set[str]] = {}
        """By kind of instrument and assistant."""
        for instrument in (instrument for row in self._rows for instrument in row.get("registered", ())):
            for assistant in instrument.get("assistants", [""]):
                self._names.setdefault((instrument["kind"], assistant), set()).add(instrument["name"])
        self._seen: dict[tuple[str, str, str], access.Routes] = defaultdict(access.Routes)
        """By origin, method and how it went."""
        requests = [request for _, request in access.all_requests(run, tests)]
        for request in requests:
            self._names.setdefault(("address", ""), set()).add(request["origin"].partition("://")[2])
            place, route, stranger = (
                (request["origin"], request["method"]),
                access.route_of(request),
                request.get("user"),
            )
            if request["access"] == "allowed":
                self._seen[*place, "allowed"].add(route)
                self._seen[*place, "allowed"].add(request["path"])
            if request["access"] == "refused" and stranger in ("anonymous", "forged"):
                self._seen[*place, "refused to a stranger"].add(request["path"])
            if access.status_of(request) == 401 and stranger == "anonymous":
                self._seen[*place, "401 to anonymous"].add(route)
        self._names.setdefault(("user", ""), set()).update(
            request["user"] for request in requests if "user" in request and self._shows_a_sign_in(request)
        )
        self._hints = _HINTS
        self._told: dict[str, str | None] = {}

    def _shows_a_sign_in(self, request: RequestResult) -> bool:
        """Whether its sender was treated otherwise than a stranger was."""
        place, route = (request["origin"], request["method"]), access.route_of(request)
        if request["access"] == "allowed":
            return request["path"] in self._seen[*place, "refused to a stranger"].all
        return access.status_of(request) == 403 and route in self._seen[*place, "401 to anonymous"]

    def blindness(self, instrument: Instrument) -> str | None:
        """Why an instrument cannot be trusted, and what to add; None if it registered."""
        key = str(instrument)
        if key not in self._told:
            self._told[key] = self._blindness(instrument)
        return self._told[key]

    def _blindness(self, instrument: Instrument) -> str | None:
        kind, name = instrument["kind"], instrument["name"]
        if kind == "route":
            return next(filter(None, map(self._of_route, access.apart(instrument["request"]))), None)
        if kind in ("calls", "tool"):
            return self._of_tools(instrument)
        if name in self._names.get((kind, ""), ()):
            return None
        if kind == "witness":
            return f"witness `{name}` was never seen to change; add a step that expects `changed: [{name}]`"
        if kind == "user":
            return (
                f"{name} was refused, but nothing showed that their sign-in works; give them a `check`, or add a step "
                f"that works `as: {name}` and has `denied: [anonymous]`"
            )
        return instrument.get("text", name)

    def _of_route(self, request: RequestResult) -> str | None:
        known, route = self._seen[request["origin"], request["method"], "allowed"], access.route_of(request)
        if request["path"] in known or route in known:
            return None
        hinted = self._hints > 0 and "operations" not in request
        hint, self._hints = _maybe(route, known.all if hinted else ()), self._hints - 1
        return (
            f"{access.name_of(request)} answered {request['status']}, and was never seen to work; "
            f"{hint}add a step in which it does, or say why not in `no_control`"
        )

    def _of_tools(self, instrument: Instrument) -> str | None:
        name, assistants = instrument["name"], instrument["assistants"]
        called = {tool for assistant in assistants for tool in self._names.get(("tool", assistant), ())}
        if instrument["kind"] == "calls":
            who = " or ".join(f"`{assistant}`" for assistant in assistants)
            return (
                None
                if called
                else f"{who} was never seen to call a tool; add a row that expects `tools: {{called: …}}`"
            )
        if not (tools := {tool for tool in called if is_like(tool, name)}):
            return f"the tool `{name}` was never seen called; {_maybe(name, called)}add a row in which it is"
        if "path" not in instrument:
            return None
        part, path = instrument["part"], instrument["path"]
        turns = (step["turn"] for row in self._rows for step in row["steps"] if "turn" in step)
        calls = (call for turn in turns if turn["assistant"] in assistants for call in turn["calls"])
        documents = [json_or_text(call[part]) for call in calls if call["name"] in tools and part in call]
        try:
            if any(query(path).all(document) for document in documents):
                return None
        except (Inconclusive, ValueError):  # such as a path that redaction has changed
            pass
        known = {found for document in documents for found in _paths_in(document)}
        advice = f"{_maybe(path, known)}add a row in which it does"
        return f"`{path}` selected nothing in the {part} of any call to `{name}`; {advice}"


def _subject(instrument: Instrument) -> str:
    kind, name = instrument["kind"], instrument["name"]
    if instrument.get("subject"):
        return instrument["subject"]
    if kind == "route":
        return access.name_of(instrument["request"])
    if kind in ("calls", "tool"):
        what = f"the tool {name}" if kind == "tool" else "the tool calls"
        where = f", {instrument['path']} of its {instrument['part']}" if "path" in instrument else ""
        return f"{what} of {', '.join(instrument['assistants'])}{where}"
    if kind in ("step", "open", "result"):
        return instrument.get("text", name).partition("; ")[0]
    return f"the private word of {name}" if kind == "private" else f"the {kind} {name}"


def _gaps(run: RunInfo, tests: list[RowResult]) -> Iterator[tuple[str, str | None, str, str]]:
    """The kind, the row, the subject and the sentence of each."""
    registered = _Registered(run, tests)
    relied_on: list[tuple[str | None, Instrument]] = [
        (None, one) for row in run.get("routines", ()) for one in row.get("relies_on", ()) if one["kind"] == "private"
    ]
    relied_on += [(row["id"], one) for row in tests if row["verdict"] == "pass" for one in row.get("relies_on", ())]
    for row, instrument in relied_on:
        if text := registered.blindness(instrument):
            yield "open" if instrument["kind"] == "open" else "blind", row, gaps.steady(_subject(instrument)), text
    for api in run.get("apis", ()):
        for operation, seen in access.tested(api, run, tests).lacking.items():
            lack = "was never seen allowed" if "refused" in seen else "was never seen refused" if seen else "has no row"
            advice = "give it a row with `denied`, or list it in `public`"
            yield (
                "untested",
                None,
                f"{operation} of {api['target']}",
                f"{operation} of `{api['target']}` {lack}; {advice}",
            )


def _others(run: RunInfo, tests: list[RowResult], proof: ProofInfo | None) -> Iterator[tuple[str, str | None, str]]:
    for row in (*run.get("routines", ()), *tests):
        if row.get("model") == "replayed":
            text = "its model's replies came from a recording, so it does not show what the model says today"
            yield "replayed", row["id"], text
    for text in run.get("logged", ()):
        yield "log", None, text
    if proof:
        for name in run.get("vars", {}):
            if name not in proof.get("inputs", ()):
                yield (
                    "override",
                    None,
                    f"--var {name} changed what was proven; if it is an input, list it in `proof: {{inputs}}`",
                )
        for name in proof["outside"]:
            yield "unstaged", name, "it is in no stage, so the proof says nothing of it; add it to one"
        if run["commit"] and (edited := proof.get("edited")):
            more = f" and {len(edited) - 5} more" if len(edited) > 5 else ""
            yield (
                "checkout",
                None,
                f"tracked files differ from the commit that the proof names: {', '.join(edited[:5])}{more}",
            )


def conclude(run: RunInfo, tests: list[RowResult], proof: ProofInfo | None = None) -> Results:
    """The results of a run: its rows, their caveats, and its verdict."""
    accepted, found = {gaps.key_of(**gap) for gap in run.get("accepted", ())}, dict[tuple[str, ...], Caveat]()
    for kind, row, subject, text in _gaps(run, tests):
        caveat: Caveat = {"kind": kind, "row": row, "text": text, "subject": subject}
        if (key := gaps.key_of(kind, row, subject)) in accepted:
            caveat["accepted"] = True
        found.setdefault((*key, text), caveat)
    caveats = list(found.values())
    caveats += [
        {"kind": kind, "row": row, "text": text} for kind, row, text in dict.fromkeys(_others(run, tests, proof))
    ]
    run["taken"] = len(tests)
    verdict = outcome(run, tests, proof, caveats)
    results: Results = {"schema": SCHEMA, "verdict": verdict, "run": run, "caveats": caveats, "tests": tests}
    if proof:
        results["proof"] = proof
    return results
