"""One module a format. Each has `read(source)`, which gives a Draft, or None if the source is not of its kind."""

from importlib import import_module
from pathlib import Path
from typing import Final

from matrix.importers.draft import Draft, Options, Source
from matrix.language.errors import UsageError

_FORMATS: Final = {
    "har": "a browser's recording (HAR: JSON with `log.entries`)",
    "conversation": "conversations (OpenAI-style or Anthropic `messages`, as JSON or JSONL)",
    "openapi": "an OpenAPI description (a top-level `openapi` or `swagger`)",
    "openagent": "OpenAgent tests (YAML with an `id` and `prompt` or `prompts`)",
    "evaluation": "evaluation cases (JSON whose `cases` have prompts)",
    "regression": "regression tables under a `Judge prompt` line",
    "tables": "a Markdown or CSV table with columns such as ID, Command and Expected",
}
_OPTIONS: Final = {
    "credential": ("openapi",),
    "value": ("openapi",),
    "add_to": ("openapi",),
    "origin": ("har",),
    "only": ("openapi", "har"),
    "public": ("openapi", "har"),
    "ca": ("openapi", "har", "conversation"),
}
"""Those that only some formats take."""


def _read(source: Source, name: str) -> Draft | None:
    try:
        draft: Draft | None = import_module(f"matrix.importers.{name}").read(source)
    except RecursionError:
        raise UsageError(f"{source.path} is nested too deeply") from None
    for option, formats in _OPTIONS.items():
        if draft and getattr(source.options, option) and name not in formats:
            raise UsageError(f"--{option.replace('_', '-')} does not apply: {source.path} is {_FORMATS[name]}")
    return draft


def convert(path: Path, options: Options) -> Draft:
    if path.suffix.lower() in (".zip", ".gz"):
        raise UsageError(f"{path} is an archive; unpack it, and import the file inside")
    source = Source(path, options)
    for name in ["openagent"] if path.is_dir() else _FORMATS:
        if draft := _read(source, name):
            return draft
    if source.syntax_error and path.suffix.lower() in (".json", ".yaml", ".yml"):
        raise source.syntax_error
    looked_for = [_FORMATS["openagent"]] if path.is_dir() else _FORMATS.values()
    raise UsageError(
        "\n".join([f"{path} is not a test plan that matrix knows. It looked for:", *(f"  {one}" for one in looked_for)])
    )
