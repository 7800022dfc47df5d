"""What importers read, and what they build."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from matrix import files
from matrix.errors import LoadError
from matrix.language.reader import read_yaml
from matrix.values import as_text


class Live(str):
    """Text whose templates are meant. In any other text, `${{` is written so that it stays text."""


def literal(text: str) -> str:
    return text if isinstance(text, Live) else text.replace("${{", "$${{")


def words(value: Any) -> str:
    """Any value as trimmed text; nothing as empty text."""
    return "" if value is None else as_text(value).strip()


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def texts(value: Any) -> list[str]:
    return [text for item in listed(value) if (text := words(item))]


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


class Source:
    def __init__(self, path: Path, url: str | None, secured: str | None) -> None:
        self.path, self.url, self.secured = path, url, secured
        self.syntax_error: LoadError | None = None

    @cached_property
    def text(self) -> str:
        return files.read_text(self.path)

    @cached_property
    def document(self) -> Any:
        """The file as YAML or JSON, or None."""
        try:
            return read_yaml(self.text, str(self.path))
        except LoadError as error:
            self.syntax_error = error
            return None


@dataclass
class Draft:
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

    def comment(self, text: str) -> None:
        if text.strip():
            self.comments.setdefault(len(self.rows), []).append(text.strip())

    def add(self, wanted: str, **keys: Any) -> str:
        """Add a row, without the keys that are empty. Its id is kept unless it is not one, or is taken."""
        name = stem = re.sub(r"[^\w.-]+", "-", wanted).strip("-") or f"T{len(self.rows) + 1}"
        number = 1
        while name in self.ids:
            name = f"{stem}-{(number := number + 1)}"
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
        if not (url := self.source.url or default):
            url = Live(f"${{{{ env.{name.upper()}_URL }}}}")
            self.fill_in.append(f"{name.upper()}_URL in the environment: {what}.")
        self.sections.setdefault("targets", {})[name] = {"url": url}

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
