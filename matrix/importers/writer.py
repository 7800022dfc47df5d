"""A Draft as YAML that a person would be content to keep."""

import io
import re
import textwrap
from typing import Any, Final

import yaml

from matrix.importers.draft import Draft, literal
from matrix.language.reader import plain_scalar
from matrix.language.values import WrittenFloat, WrittenInt, plural, to_json
from matrix.results.report.text import printable

_WIDTH: Final = 116
_ODD = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff]")


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, value: str) -> yaml.Node:
    text = literal(value).encode(errors="replace").decode()
    return dumper.represent_scalar("tag:yaml.org,2002:str", str(text), _style(text))


def _style(text: str) -> str | None:
    if _ODD.search(text):
        return '"'
    if "\n" in text:
        return "|"
    if len(text) > 100 and " " in text:
        return ">"
    return None if isinstance(plain_scalar(text), str) else "'"  # PyYAML quotes by the rules of YAML 1.1 alone


def _with_all_digits(dumper: _Dumper, value: WrittenFloat) -> yaml.Node:
    text = to_json(value)
    return dumper.represent_scalar(dumper.resolve(yaml.ScalarNode, text, (True, False)), text)  # type: ignore[no-untyped-call]


def _fits_a_line(value: Any) -> bool:
    line = to_json(value)
    return len(line) <= 84 and "\\n" not in line


_Dumper.add_multi_representer(str, _text)
_Dumper.add_representer(str, _text)
_Dumper.add_representer(WrittenInt, lambda dumper, value: dumper.represent_int(int(value)))
_Dumper.add_representer(WrittenFloat, _with_all_digits)
for _add in (_Dumper.add_representer, _Dumper.add_multi_representer):
    _add(
        dict,
        lambda dumper, value: dumper.represent_mapping("tag:yaml.org,2002:map", value.items(), _fits_a_line(value)),
    )
    _add(list, lambda dumper, value: dumper.represent_sequence("tag:yaml.org,2002:seq", value, _fits_a_line(value)))


def _dumped(entries: dict[str, Any]) -> str:
    """A mapping with one key a line."""
    dumper = _Dumper(stream := io.StringIO(), allow_unicode=True, width=_WIDTH - 4)
    node = dumper.represent_mapping("tag:yaml.org,2002:map", entries.items(), flow_style=False)
    dumper.open()
    dumper.serialize(node)
    return stream.getvalue()


def _comment(text: str, indent: str = "") -> str:
    lines = (
        part
        for line in printable(text).split("\n")
        for part in textwrap.wrap(
            line, _WIDTH - len(indent) - 2, subsequent_indent="  " if line.startswith("- ") else ""
        )
        or [""]
    )
    return "".join(f"{indent}# {line}".rstrip() + "\n" for line in lines)


def summary(draft: Draft) -> str:
    todo = sum("todo" in row for row in draft.rows)
    lines = [f"Imported {plural(len(draft.rows), 'test')}: {len(draft.rows) - todo} ready to run, {todo} todo."]
    if (writes := sum("writes" in row for row in draft.rows)) and not draft.source.options.add_to:
        lines.append(
            f"The first profile is read-only, and skips {plural(writes, 'test')} marked `writes`. "
            "To run all, add `--profile sandbox`, against data that may be changed."
        )
    for heading, items in (("To fill in:", draft.fill_in), ("Not carried over as it was:", draft.notes)):
        lines += [heading, *(f"- {item}" for item in dict.fromkeys(items))] if items else []
    return "\n".join(lines)


def rows_of(draft: Draft, indent: str = "  ") -> str:
    """The items of `tests`."""
    rows = []
    for number, row in enumerate(draft.rows):
        prose = f"{indent}#\n".join(_comment(text, indent) for text in draft.comments.get(number, ()))
        body = textwrap.indent(_dumped(row), f"{indent}  ", lambda line: line != "\n")
        rows.append((f"{prose}\n" if prose else "") + f"{indent}- {body.lstrip(' ')}")
    return "\n".join(rows)


def write(draft: Draft) -> str:
    blocks = [
        _comment(f"Imported from {draft.source.path.name}.")
        + _dumped({"version": 1, "name": draft.name.strip() or "Imported plan"})
    ]
    blocks += [_dumped({key: value}) for key, value in draft.sections.items() if value]
    blocks.append(_dumped({"profiles": {"read-only": {"read_only": True}, "sandbox": {"disposable": True}}}))
    if draft.stages:
        blocks.append(_dumped({"proof": {"stages": draft.stages}}))
    blocks.append("tests:\n" + rows_of(draft))
    blocks += [_comment(text) for text in draft.comments.get(len(draft.rows), ())]
    return "\n".join([*blocks, _comment(summary(draft))])
