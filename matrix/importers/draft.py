"""What importers read, and what they build."""

import json
import os
import re
from collections.abc import Container, Mapping, Sequence
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, Final

from msgspec import Struct, field

from matrix.language import files
from matrix.language.errors import LoadError
from matrix.language.names import is_among
from matrix.language.reader import read_yaml
from matrix.language.values import parse_json

FREE_TEXT: Final = ("text", "body", "description", "note", "notes", "comment", "message", "content", "summary", "title")
"""The fields that can take a private word, the likeliest first."""


class Live(str):
    """Text whose templates are meant. In any other text, `${{` is written so that it stays text."""


def literal(text: str) -> str:
    return text if isinstance(text, Live) else text.replace("${{", "$${{")


def template(name: str, before: str = "") -> Live:
    return Live(f"{literal(before)}${{{{ {name} }}}}")


def identifier(text: str) -> str:
    """Some text as the name of a var or a secret."""
    return "_".join(re.findall(r"[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z0-9]+", text)).lower()[:40] or "value"


def unused(name: str, taken: Container[str]) -> str:
    return next(one for number in count(1) if (one := f"{name}_{number}" if number > 1 else name) not in taken)


class Options(Struct, frozen=True):
    """Those of `matrix import`."""

    url: str | None = None
    secured: str | None = None
    credential: Sequence[str] = ()
    value: Mapping[str, str] = field(default_factory=dict)
    only: Sequence[str] = ()
    public: Sequence[str] = ()
    ca: Path | None = None
    origin: str | None = None
    add_to: Path | None = None
    folder: Path = Path()
    """Where the matrix file will be."""

    def from_folder(self, path: Path) -> str:
        return Path(os.path.relpath(path.resolve(), self.folder.resolve())).as_posix()

    def keeps(self, route: str) -> bool:
        return not self.only or is_among(self.only, route)


class Source:
    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.options = path, options
        self.syntax_error: LoadError | None = None

    @cached_property
    def text(self) -> str:
        return files.read_text(self.path)

    @cached_property
    def json(self) -> Any:
        """The file as JSON, or MISSING. This is far quicker than `document`, and no error can quote the file."""
        return parse_json(self.text)

    def json_error(self, text: str, first_line: int = 1) -> LoadError:
        """Why some of the file is not JSON."""
        line, cause = 1, "it is nested too deeply, or holds a number that JSON cannot express"
        try:
            json.loads(text)
        except json.JSONDecodeError as error:
            line, cause = error.lineno, f"{error.msg.removesuffix(' at')} at column {error.colno}"
        except (ValueError, RecursionError):
            pass
        return LoadError.at(str(self.path), first_line + line - 1, f"this is not JSON: {cause}")

    @cached_property
    def document(self) -> Any:
        """The file as YAML or JSON, or None."""
        try:
            return read_yaml(self.text, str(self.path))
        except LoadError as error:
            self.syntax_error = error
            return None


class Draft(Struct):
    source: Source
    name: str
    sections: dict[str, Any] = field(default_factory=dict)
    """Top-level keys that go above the rows."""
    rows: list[dict[str, Any]] = field(default_factory=list)
    stages: list[dict[str, Any]] = field(default_factory=list)
    comments: dict[int, list[str]] = field(default_factory=dict)
    """The source's own prose, by the row that it stands before."""
    fill_in: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What could not be carried over."""
    ids: set[str] = field(default_factory=set)
    _numbers: dict[str, int] = field(default_factory=dict)
    """The last number that each id was given to tell it apart."""

    def comment(self, text: str) -> None:
        if text.strip():
            self.comments.setdefault(len(self.rows), []).append(text.strip())

    def free_id(self, stem: str, joint: str) -> str:
        name = stem
        while name in self.ids:
            self._numbers[stem] = self._numbers.get(stem, 1) + 1
            name = f"{stem}{joint}{self._numbers[stem]}"
        return name

    def add(self, wanted: str, **keys: Any) -> str:
        """Add a row, without the keys that are empty. Its id is kept unless it is not one, or is taken."""
        stem = re.sub(r"[^\w.-]+", "-", wanted).strip("-") or f"T{len(self.rows) + 1}"
        name = self.free_id(stem, "-")
        if wanted and name != wanted:
            self.notes.append(
                f"The id `{wanted}` became `{name}`: it was {'taken' if name != stem else 'not a valid id'}."
            )
        self.ids.add(name)
        self.rows.append(
            {"id": name, **{key: value for key, value in keys.items() if value not in (None, "", [], {}, False)}}
        )
        return name

    def target(self, name: str, what: str, default: str | None = None) -> None:
        """A target at --url, at `default`, or else at a URL from the environment."""
        if not (url := self.source.options.url or default):
            url = Live(f"${{{{ env.{name.upper()}_URL }}}}")
            self.fill_in.append(f"{name.upper()}_URL in the environment: {what}.")
        self.sections.setdefault("targets", {})[name] = {"url": url}

    def secret(self, name: str, env: str | None = None) -> str:
        """Declare a secret that comes from the environment. Returns what a template calls it."""
        self.sections.setdefault("secrets", {})[name] = {"env": env or name.upper()}
        return f"secrets.{name}"

    def chat_and_judge(self, judge: dict[str, Any]) -> None:
        """An assistant to test and one to judge it, both to be pointed at the user's own."""
        self.target("chat", "where your assistant answers")
        key = {"Authorization": Live("Bearer ${{ secrets.judge_key }}")}
        self.sections["targets"]["judge"] = {"url": Live("${{ env.JUDGE_URL }}"), "headers": key}
        said = {"text": Live("${{ turn.text }}"), "conversation": Live("${{ turn.conversation }}")}
        self.sections |= {
            "secrets": {"judge_key": {"env": "JUDGE_API_KEY"}},
            "assistants": {
                "chat": {
                    "protocol": "http",
                    "send": {"target": "chat", "path": "/chat", "json": said},
                    "reply": "$.reply",
                    "tools": {
                        "calls": "$.tool_calls[*]",
                        "name": "$.name",
                        "arguments": "$.arguments",
                        "result": "$.result",
                    },
                },
                "judge": {"protocol": "openai", "target": "judge", "model": Live("${{ env.JUDGE_MODEL }}")},
            },
            "judge": {"assistant": "judge", **judge},
        }
        self.fill_in += [
            "`assistants.chat`: its request and JSONPaths are guesses; make them your assistant's.",
            "JUDGE_URL, JUDGE_MODEL and JUDGE_API_KEY in the environment: an OpenAI-compatible model to judge with.",
            "`judge.controls`: a reply that must pass and one that must fail, so that a careless judge is not trusted.",
        ]
