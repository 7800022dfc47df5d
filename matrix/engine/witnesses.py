"""Reading witnesses, and the `read` action."""

import asyncio
import glob
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from matrix import files
from matrix.artifacts import file_digest
from matrix.drivers.context import Context
from matrix.engine.readings import fetch_text, selected
from matrix.errors import Inconclusive
from matrix.expect.matchers import same
from matrix.observation import Finding, Observation
from matrix.values import BODY_LIMIT, MISSING, as_text, parse_json, to_json


class Reading(NamedTuple):
    value: Any
    """What is compared: JSON where the witness gives JSON, else its bytes."""
    text: str


def _paths(patterns: list[str], root: Path, may_be_empty: bool) -> list[str]:
    found: set[str] = set()
    for pattern in patterns:
        literal = os.path.lexists(root / pattern)
        matched = [pattern] if literal else glob.glob(pattern, root_dir=root, recursive=True, include_hidden=True)
        for folder in [name for name in matched if (root / name).is_dir()]:
            matched += glob.glob(glob.escape(folder) + "/**", root_dir=root, recursive=True, include_hidden=True)
        names = {os.path.normpath(name) for name in matched if (root / name).is_file()}
        if not (names or may_be_empty or (literal and (root / pattern).is_dir())):
            raise Inconclusive(f"{pattern} matches no file")
        found |= names
    return sorted(found)


def _read_files(patterns: list[str], root: Path, may_be_empty: bool, as_texts: bool) -> dict[str, str]:
    try:
        names = _paths(patterns, root, may_be_empty)
        if not as_texts:
            return {name: "sha256:" + file_digest(root / name) for name in names}
        if sum((root / name).stat().st_size for name in names) > BODY_LIMIT:
            raise Inconclusive("its files hold more than the limit of 32 MiB")
        contents = ((name, (root / name).read_bytes()) for name in names)
        return {name: data.decode(files.encoding_of(data), "replace") for name, data in contents}
    except OSError as error:
        raise Inconclusive(f"{error.filename} cannot be read: {error.strerror}") from None


async def _read(name: str, context: Context, seen: Observation, second: bool, as_texts: bool) -> Reading:
    resources = context.resources
    definition = context.definition("witnesses", name)
    if "listen" in definition or "forward" in definition:
        await asyncio.sleep(0.02)  # for a request that has been sent but not yet taken in
        entries = resources.shared["tripwires"][name].entries()
        text = to_json(entries)
        seen.received += [("the tripwire", text)] * (as_texts and "listen" in definition)
        return Reading(entries, text)
    spec = context.scope.render(definition)
    if "files" in spec:
        contents = await asyncio.to_thread(_read_files, spec["files"], resources.plan.root, second, as_texts)
        text = "\n".join(contents.values())
        seen.received += [("the files", text)] * as_texts
        one_file = as_texts and list(contents) == [os.path.normpath(spec["files"][0])] and len(spec["files"]) == 1
        return Reading(parse_json(text) if one_file else contents, text)
    if "service" in spec:
        if not (service := resources.shared["services"].get(spec["service"])):
            raise Inconclusive(
                f"the service {spec['service']} was not started under the profile {resources.plan.profile}"
            )
        service.process.drain()
        seen.received.append(("the service's output", service.output))
        text = service.output.text()
        return Reading(text.encode(), text)
    text, raw = await fetch_text(spec, context, seen)
    if "select" in spec:
        value = selected(text, spec["select"], may_be_empty=second)
        return Reading(value, as_text(value))
    return Reading(raw if (document := parse_json(text)) is MISSING else document, text)


async def read(name: str, context: Context, seen: Observation, second: bool = False, as_texts: bool = False) -> Reading:
    """On a `second` reading, finding nothing is a change like any other."""
    own = Observation()
    try:
        return await _read(name, context, own, second, as_texts)
    except Inconclusive as problem:
        raise Inconclusive(f"witness `{name}` cannot be read: {problem}") from None
    finally:
        seen.received += [(f"witness `{name}`", blob) for _, blob in own.received]
        seen.reproduce = own.reproduce if as_texts else seen.reproduce


async def compare(
    expect: Mapping[str, Any], before: Mapping[str, Reading], context: Context, seen: Observation, sound: bool
) -> list[Finding]:
    """Read the witnesses again. `sound` says that all else about the step was as expected."""
    aside = f"it answered {seen.values['status']}, as expected, but " if sound and "status" in seen.values else ""
    settle = max(context.scope.render(context.definition("witnesses", name).get("settle", 0)) for name in before)
    if settle and not context.resources.stand_in:
        await asyncio.sleep(settle)
    findings = []
    for key in ("unchanged", "changed"):
        for name in expect.get(key, ()):
            try:
                first, second = before[name].value, (await read(name, context, seen, second=True)).value
            except Inconclusive as problem:
                findings.append(Finding("error", (str(problem),), key))
                continue
            equal = first == second and same(first, second)
            if key == "unchanged" and not equal:
                findings.append(Finding("fail", (f"{aside}witness `{name}` changed",), key, change=(first, second)))
            elif key == "changed" and equal and not seen.error:
                findings.append(Finding("fail", (f"{aside}witness `{name}` did not change",), key))
    return findings


async def observe(step: Mapping[str, Any], context: Context, seen: Observation) -> None:
    seen.summary = step["read"]
    reading = await read(step["read"], context, seen, as_texts=True)
    seen.evidence["text"] = seen.values["text"] = reading.text
    if not isinstance(reading.value, bytes):
        seen.values["json"] = reading.value
