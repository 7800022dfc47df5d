"""Where secrets come from."""

import os
from collections.abc import Mapping
from typing import Any, Final

from matrix import files
from matrix.drivers.context import Context
from matrix.engine.readings import fetch_text, selected
from matrix.engine.step import until
from matrix.errors import Inconclusive, UsageError
from matrix.language.templates import Undefined
from matrix.observation import Observation
from matrix.values import MISSING, as_text

_COMMAND_SECONDS: Final = 120


async def _value(spec: Mapping[str, Any], context: Context) -> str:
    if "generate" in spec:
        return os.urandom(spec["generate"]).hex()
    if "env" in spec:
        value, origin = (
            context.resources.env.get(spec["env"], ""),
            f"the environment variable {spec['env']} is unset or",
        )
    elif "file" in spec:
        try:
            value = files.read_text(context.resources.plan.root / os.path.expanduser(spec["file"]), spec["file"])
        except UsageError as problem:
            raise Inconclusive(str(problem)) from None
        origin = f"the file {spec['file']} is"
    else:
        deadline = context.deadline - context.seconds_left + _COMMAND_SECONDS
        value, _ = await until(
            deadline, f"it took more than {_COMMAND_SECONDS}s", fetch_text(spec, context, Observation())
        )
        origin = "what it gave is"
        if "select" in spec:
            found = selected(value, spec["select"])
            found = found[0] if isinstance(found, list) and len(found) == 1 else found
            if found is MISSING or found is None or isinstance(found, dict | list | bool):
                raise Inconclusive(f"`select` ({spec['select']}) must find one text")
            value = as_text(found)
    if not value.strip():
        raise Inconclusive(f"{origin} empty")
    return value.strip("\r\n")


async def resolve(kinds: tuple[str, ...], values: dict[str, str], context: Context) -> dict[str, str]:
    """Add the secrets of some kinds to `values` and to the vault. Returns why the others could not be had."""
    pending = {
        name: spec for name, spec in context.resources.plan.definitions["secrets"].items() if spec.keys() & kinds
    }
    missing: dict[str, str] = {}
    while pending:
        waiting = {}
        for name, spec in pending.items():
            try:
                values[name] = await _value(context.scope.render(spec), context)
                context.resources.vault.add(name, values[name])
                missing.pop(name, None)
            except Inconclusive as problem:
                missing[name] = str(problem)
                if isinstance(problem, Undefined):  # it may use a secret that is further down
                    waiting[name] = spec
        pending = waiting if len(waiting) < len(pending) else {}
    return missing
