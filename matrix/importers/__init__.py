"""One module a format. Each has `read(source)`, which gives a Draft, or None if the source is not of its kind."""

from collections.abc import Callable
from pathlib import Path
from typing import Final, NamedTuple

from matrix.importers import conversation, evaluation, har, openagent, openapi, regression, tables
from matrix.importers.draft import Draft, Options, Source
from matrix.language.errors import UsageError


class _Format(NamedTuple):
    read: Callable[[Source], Draft | None]
    described: str
    options: tuple[str, ...] = ()
    """Of those that only some formats take."""


_OPENAGENT: Final = _Format(openagent.read, "OpenAgent tests (YAML with an `id` and `prompt` or `prompts`)")
_FORMATS: Final = (
    _Format(har.read, "a browser's recording (HAR: JSON with `log.entries`)", ("origin", "only", "public", "ca")),
    _Format(conversation.read, "conversations (OpenAI-style or Anthropic `messages`, as JSON or JSONL)", ("ca",)),
    _Format(
        openapi.read,
        "an OpenAPI description (a top-level `openapi` or `swagger`)",
        ("credential", "value", "add_to", "only", "public", "ca"),
    ),
    _OPENAGENT,
    _Format(evaluation.read, "evaluation cases (JSON whose `cases` have prompts)"),
    _Format(regression.read, "regression tables under a `Judge prompt` line"),
    _Format(tables.read, "a Markdown or CSV table with columns such as ID, Command and Expected"),
)


def _read(source: Source, kind: _Format) -> Draft | None:
    try:
        draft = kind.read(source)
    except RecursionError:
        raise UsageError(f"{source.path} is nested too deeply") from None
    for option in (option for other in _FORMATS for option in other.options):
        if draft and getattr(source.options, option) and option not in kind.options:
            raise UsageError(f"--{option.replace('_', '-')} does not apply: {source.path} is {kind.described}")
    return draft


def convert(path: Path, options: Options) -> Draft:
    if path.suffix.lower() in (".zip", ".gz"):
        raise UsageError(f"{path} is an archive; unpack it, and import the file inside")
    source = Source(path, options)
    formats = (_OPENAGENT,) if path.is_dir() else _FORMATS
    for kind in formats:
        if draft := _read(source, kind):
            return draft
    if source.syntax_error and path.suffix.lower() in (".json", ".yaml", ".yml"):
        raise source.syntax_error
    looked_for = "".join(f"\n  {kind.described}" for kind in formats)
    raise UsageError(f"{path} is not a test plan that matrix knows. It looked for:{looked_for}")
