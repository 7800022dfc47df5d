"""Secrets that are at hand: `env`, `file` and `generate`."""

import os
from collections.abc import Mapping
from typing import Any, Final

from matrix.kinds.context import Context
from matrix.kinds.descriptors import Source
from matrix.language import files
from matrix.language import scalars as s
from matrix.language.errors import Inconclusive, UsageError
from matrix.language.shapes import Field


async def _env(spec: Mapping[str, Any], context: Context) -> str:
    if not (value := context.resources.env.get(spec["env"], "")).strip():
        raise Inconclusive(f"the environment variable {spec['env']} is unset or empty")
    return value


async def _file(spec: Mapping[str, Any], context: Context) -> str:
    try:
        value = files.read_text(context.resources.plan.root / os.path.expanduser(spec["file"]), spec["file"])
    except UsageError as problem:
        raise Inconclusive(str(problem)) from None
    if not value.strip():
        raise Inconclusive(f"the file {spec['file']} is empty")
    return value


async def _generate(spec: Mapping[str, Any], context: Context) -> str:
    return os.urandom(spec["generate"]).hex()


ENV: Final = Source(value=Field(s.ENV_NAME, "An environment variable"), fetch=_env)
FILE: Final = Source(value=Field(s.FILLED, "A file's text"), fetch=_file)
GENERATE: Final = Source(
    value=Field(s.whole(1, 1024), "This many random bytes, in hex, new for each run"), fetch=_generate, random=True
)
