"""One module a format. Each has `read(source)`, which gives a Draft, or None if the source is not of its kind."""

from importlib import import_module
from pathlib import Path
from typing import Final

from matrix.errors import UsageError
from matrix.importers.draft import Draft, Source

_FORMATS: Final = {
    "openapi": "an OpenAPI description (a top-level `openapi` or `swagger`)",
    "openagent": "OpenAgent tests (YAML with an `id` and `prompt` or `prompts`)",
    "evaluation": "evaluation cases (JSON whose `cases` have prompts)",
    "regression": "regression tables under a `Judge prompt` line",
    "tables": "a Markdown or CSV table with columns such as ID, Command and Expected",
}


def convert(path: Path, url: str | None = None, secured: str | None = None) -> Draft:
    source = Source(path, url, secured)
    for name in ["openagent"] if path.is_dir() else _FORMATS:
        draft: Draft | None = import_module(f"matrix.importers.{name}").read(source)
        if draft:
            return draft
    if source.syntax_error and path.suffix.lower() in (".json", ".yaml", ".yml"):
        raise source.syntax_error
    looked_for = [_FORMATS["openagent"]] if path.is_dir() else _FORMATS.values()
    raise UsageError(
        "\n".join([f"{path} is not a test plan that matrix knows. It looked for:", *(f"  {one}" for one in looked_for)])
    )
