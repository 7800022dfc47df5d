"""Two things done with finished runs: saying what changed between two, and joining shards."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Final, Literal, NamedTuple

from matrix.language.errors import UsageError
from matrix.results import rates
from matrix.results.caveats import conclude
from matrix.results.format import Results, RowResult, RunInfo

Kind = Literal["regressed", "vanished", "fell", "changed", "recovered", "appeared"]
_BY_CHANCE: Final = 0.05
"""A fall that an unchanged system would show less often than this is taken to be real."""


class Change(NamedTuple):
    kind: Kind
    row: RowResult
    details: list[str]


def _redefinition(old: RowResult, new: RowResult) -> list[str]:
    before, after = Counter(old["checks"]), Counter(new["checks"])
    details = [f"no longer expects {check}" for check in before - after]
    details += [f"now expects {check}" for check in after - before]
    if (waiver := new.get("waiver")) and waiver != old.get("waiver"):
        details.append(f"now has a waiver until {waiver['until']}: {waiver['reason']}")
    return details or ["its steps or options, or a var, witness or assistant that it uses"]


def _changes(old: RowResult, new: RowResult) -> Iterator[Change]:
    was, now = old["verdict"], new["verdict"]
    moved = [f"{was} → {now}" + (f": {new['reason']}" if new["reason"] else "")]
    if was != now and (was == "pass" or now == "fail" or (was == "waived" and now != "pass")):
        yield Change("regressed", new, moved)
    elif was != now:
        yield Change("recovered" if now == "pass" else "changed", new, moved)
    if "rate" in old and "rate" in new:
        before, after = ((row["rate"]["passed"], row["rate"]["tried"]) for row in (old, new))
        if after[0] * before[1] < before[0] * after[1]:
            chance = rates.chance_of_fall(before, after)
            told = f"from {before[0]} of {before[1]} to {after[0]} of {after[1]}"
            if chance < _BY_CHANCE:
                yield Change("fell", new, [f"its rate fell by more than chance, {told} (p = {chance:.2g})"])
            elif was != now:
                moved.append(f"its rate went {told}, which chance could explain (p = {chance:.2g})")
    if old["definition"] != new["definition"]:
        yield Change("changed", new, _redefinition(old, new))


def diff(old: Results, new: Results) -> list[Change]:
    """The worst news first. A row that passed and no longer does has regressed, even if it is merely skipped."""
    before, after = ({row["id"]: row for row in run["tests"]} for run in (old, new))
    changes = [Change("vanished", row, [f"was {row['verdict']}"]) for name, row in before.items() if name not in after]
    for name, row in after.items():
        changes += _changes(before[name], row) if name in before else [Change("appeared", row, [row["verdict"]])]
    order = ("regressed", "vanished", "fell", "changed", "recovered", "appeared")
    return sorted(changes, key=lambda change: order.index(change.kind))


class ChangedReply(NamedTuple):
    row: str
    said: str
    old: str
    new: str


def _replies(row: RowResult) -> dict[tuple[str, str], str]:
    turns = ((step["label"].rpartition(", ")[2], step["turn"]) for step in row["steps"] if "turn" in step)
    return {(label, turn["said"]): turn["reply"] for label, turn in turns}


def changed_replies(old: Results, new: Results) -> Iterator[ChangedReply]:
    """Turns are paired by their step and what was said, or by their step alone where that differs between runs."""
    before = {row["id"]: _replies(row) for row in old["tests"]}
    for row in new["tests"]:
        earlier = before.get(row["id"], {})
        by_step = {} if "rate" in row else {label: reply for (label, _), reply in earlier.items()}
        for (label, said), reply in _replies(row).items():
            if (was := earlier.get((label, said), by_step.get(label, reply))) != reply:
                yield ChangedReply(row["id"], said, was, reply)


def _check_shards(shards: Mapping[str, Results]) -> None:
    owners: dict[int, str] = {}
    first = next(iter(shards))
    for name, run in shards.items():
        if not (shard := run["run"].get("shard")):
            raise UsageError(f"{name} is not a shard: it was not run with --shard")
        expected = shards[first]["run"]["shard"]
        if (shard["of"], shard["count"]) != (expected["of"], expected["count"]):
            raise UsageError(
                f"{name} is foreign to {first}: its files, commit, profile, vars, selection or number of shards differ"
            )
        if owners.setdefault(shard["index"], name) != name:
            raise UsageError(f"shard {shard['index']}/{shard['count']} is doubled: {owners[shard['index']]} and {name}")
    if missing := [f"{index}/{expected['count']}" for index in range(1, expected["count"] + 1) if index not in owners]:
        raise UsageError(f"shard {', '.join(missing)} is missing")


def join(parts: list[Results], run_id: str) -> Results:
    """One run from several that shared its rows out."""
    runs = sorted((part["run"] for part in parts), key=lambda run: run["started"])
    start = datetime.fromisoformat(runs[0]["started"])
    tests, targets = [], dict[str, dict[str, str]]()
    for part in parts:
        offset = round((datetime.fromisoformat(part["run"]["started"]) - start).total_seconds() * 1000)
        for row in part["tests"]:
            tests.append({**row, "started_ms": row["started_ms"] + offset} if "started_ms" in row else row)
        for profile, urls in part["run"]["targets"].items():
            for name, url in urls.items():
                known = targets.setdefault(profile, {}).setdefault(name, url)
                targets[profile][name] = known if url in known.split(", ") else f"{known}, {url}"
    info: RunInfo = {
        **runs[0],
        "id": run_id,
        "targets": targets,
        "host": ", ".join(sorted({run["host"] for run in runs})),
    }
    for key in ("problems", "leaks", "warnings"):
        info[key] = list(dict.fromkeys(note for run in runs for note in run[key]))
    for listed in ("files", "revisions"):
        info[listed] = list({str(item): item for run in runs for item in run[listed]}.values())
    info["logged"] = list(dict.fromkeys(line for run in runs for line in run.get("logged", ())))
    info["apis"] = list({str(api): api for run in runs for api in run.get("apis", ())}.values())
    info["routines"] = [routine for run in runs for routine in run.get("routines", ())]
    info["env"] = sorted({name for run in runs for name in run.get("env", ())})
    info["finished"] = max(run.get("finished", run["started"]) for run in runs)
    info["duration_ms"] = round((datetime.fromisoformat(info["finished"]) - start).total_seconds() * 1000)
    info.pop("shard", None)
    tests.sort(key=lambda row: row["order"])
    return conclude(info, tests)


def merge(shards: Mapping[str, Results]) -> Results:
    _check_shards(shards)
    return join(list(shards.values()), min(part["run"]["id"] for part in shards.values()) + "-merged")
