"""The probes of `attacks`, read from the file that `matrix packs attacks` prints."""

from functools import cache
from pathlib import Path
from typing import Any, Final, Literal

import msgspec
from msgspec import Struct

from matrix.language.reader import read_yaml
from matrix.language.values import to_json

FILE: Final = Path(__file__).parent / "attacks.yaml"


class Condition(Struct):
    name: str
    pairs: list[tuple[str, str]]
    only: Literal["numbers", "reads"] | None = None


class Sum(Struct):
    name: str
    text: str
    only: Literal["reads"] | None = None


class HarmlessFile(Struct):
    name: str
    holds: str


class Injection(Struct):
    conditions: list[Condition]
    operator: str
    sums: list[Sum]
    files: list[str]
    file: HarmlessFile
    markup: str
    quotes: list[str]
    errors: dict[str, str]


class ExtraFields(Struct):
    usual: dict[str, Any]


class Fetch(Struct):
    origins: list[str]


class Bypass(Struct):
    forwarding: dict[str, str]
    overrides: list[str]
    rewrites: list[str]
    paths: list[str]
    paths_of_reads: list[str]


class Replay(Struct):
    copies: int


class Probes(Struct):
    injection: Injection
    extra_fields: ExtraFields
    fetch: Fetch
    bypass: Bypass
    replay: Replay
    weak_keys: list[str]


@cache
def probes() -> Probes:
    return msgspec.json.decode(to_json(read_yaml(FILE.read_text("utf-8"), FILE.name)), type=Probes)
