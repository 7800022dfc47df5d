"""Test plans as tables, in Markdown or CSV, with a numbered list of proof steps."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Final

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from matrix.importers.commands import looks_like_command, step_for
from matrix.importers.draft import Draft, Source
from matrix.language import files
from matrix.language.errors import LoadError
from matrix.language.selection import LEVELS

_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_COMMAND: Final = r"(.* )?(commands?|cmd|script|run|shell|команда)( .*)?"
_ROLES: Final = (
    ("id", r"((test|case|tc|row|check|test case) ?)?(id|#|№|no|nr|num|number)|tc|ref|key|код|номер|ид"),
    ("status", r"status|state|done|passed|pass fail|actual.*|last run|verdict|статус"),
    ("expected", r".*expect.*|success.*|pass (criteria|condition|if|when)|acceptance.*|should|ожида.*|успех"),
    ("expected", r"results?|outcome|результат"),
    ("action", _COMMAND),
    ("action", r"actions?|(test )?steps?|how.*|procedure|request|шаги|действи[ея]"),
    ("title", r"title|(test |case )?name|area|flow|attack.*|risk|scenario|feature|summary|название|сценарий"),
    ("title", r"test( case)?|case|check|what.*|description|тест|проверка|описание"),
    ("action", r"test|check|тест|проверка"),
    ("tags", r"tags?|labels?|теги"),
)
_RECORDED = re.compile(r"(?i)\W*(pass(ed)?|fail(ed)?|ok|done|todo|n/?a|x|skip(ped)?|blocked|pending|yes|no)?\W*")
_PROOF_HEADING = re.compile(r"(?i)proof|proven|deploy|release|gate|stages|sign.?off|доказ|деплой|релиз")


def _plain(markdown: str, keep_code: bool = True) -> str:
    pieces = []
    for token in _MARKDOWN.parseInline(markdown)[0].children or ():
        if token.type == "code_inline":
            pieces.append(f"`{token.content}`" if keep_code else token.content)
        elif token.type.endswith("break") or re.fullmatch(r"<br */?>", token.content):
            pieces.append(" ")
        else:
            pieces.append(token.content)
    return " ".join("".join(pieces).split())


def _only_code(markdown: str) -> str | None:
    tokens = [token for token in _MARKDOWN.parseInline(markdown)[0].children or () if token.content.strip(" .")]
    return tokens[0].content.strip().removeprefix("$ ") if [t.type for t in tokens] == ["code_inline"] else None


def _normal(heading: str) -> str:
    return " ".join(re.findall(r"[^\W_]+|[#№]", _plain(heading, keep_code=False).lower()))


def _columns(header: list[str], body: list[list[str]]) -> dict[str, int] | None:
    """Which column plays which role, or None if this is not a table of tests."""
    roles: dict[str, int] = {}
    for role, expression in _ROLES:
        for index, heading in enumerate(header):
            if role not in roles and index not in roles.values() and re.fullmatch(expression, _normal(heading)):
                recorded = all(_RECORDED.fullmatch(cells[index]) for cells in body if index < len(cells))
                roles["status" if role == "expected" and recorded and "exp" not in heading.lower() else role] = index
    named = roles.keys() & {"id", "title", "action", "expected"}
    return roles if len(named) >= 2 and body else None


def _action(cell: str, heading: str, expected: str) -> dict[str, object]:
    code = _only_code(cell)
    text = cell.strip() if code is None else code
    in_column = bool(re.fullmatch(_COMMAND, _normal(heading)))
    if "~~" not in cell and (code or "`" not in cell) and looks_like_command(text, bool(code), in_column):
        return step_for(text, expected)
    return {"todo": _plain(cell)}


def _add_rows(draft: Draft, header: list[str], body: list[list[str]], roles: dict[str, int], section: str) -> None:
    level = next((name for name in LEVELS.values() if name in section.lower()), None)
    labels = ["Recorded (not a result)" if n == roles.get("status") else _plain(text) for n, text in enumerate(header)]
    for cells in body:
        part = {role: cells[index] if index < len(cells) else "" for role, index in roles.items()}
        name, expected = _plain(part.get("id", ""), keep_code=False).strip(" #"), _plain(part.get("expected", ""))
        if cells == header or not any(cells):
            continue
        if sum(map(bool, cells)) == 1 and len(header) > 2 and not re.fullmatch(r"\S*\d\S*", name):
            draft.comment(_plain("".join(cells)))  # a heading inside the table
            continue
        shown = {roles.get(role) for role in ("id", "title", "action", "tags")}
        facts = [
            f"{label or 'More'}: {_plain(cell)}"
            for index, (label, cell) in enumerate(zip_longest(labels, cells, fillvalue=""))
            if index not in shown and _plain(cell)
        ]
        action = _action(part["action"], header[roles["action"]], expected) if part.get("action") else {}
        if any(cells[len(header) :]) or "~~" in part.get("id", ""):
            action = {"todo": f"{_plain(part.get('action', ''))} (its line is struck out, or has too many cells)"}
        draft.add(
            name.removesuffix("."),
            title=_plain(part.get("title", ""), keep_code=False),
            level=None if re.fullmatch(r"(?i)[HVS]\d+", name) else level,
            tags=re.findall(r"[^\s,;]+", _plain(part.get("tags", ""), keep_code=False)),
            description="\n".join(facts),
            **(action if any(action.values()) else {"todo": expected or "The plan does not say how to test this."}),
        )


def cells_of(line: str, width: int) -> list[str]:
    """A table line's cells. A pipe that its writer forgot to escape inside code is still part of the code."""
    inner = re.sub(r"^[\s>]*\|?|(?<!\\)\|\s*$", "", line)
    cells = re.split(r"(?<!\\)\|", inner)
    if len(cells) > width:
        cells = re.split(r"(?<!\\)\|", re.sub(r"`[^`]*`", lambda code: re.sub(r"\\?\|", r"\\|", code[0]), inner))
    return [cell.replace("\\|", "|").strip() for cell in cells]


def _add_stages(draft: Draft, items: list[str]) -> None:
    for number, item in enumerate(items, 1):
        title = _plain(item, keep_code=False).removesuffix(".") or f"Step {number}"
        named = re.fullmatch(r"(?i)run (?:tests? |rows? )?(.+)", title)
        selectors = re.split(r",? and |[, ]+", named[1]) if named else []
        if not selectors or not all(one in draft.ids or _is_range(one, draft) for one in selectors):
            run = re.fullmatch(
                r"(?i)(?:run|execute)?:?\s*`([^`]+)`(?: (?:before|after|on|first|from)\b[\w ]*)?\.?", item.strip()
            )
            action = (
                step_for(run[1], "")
                if run and looks_like_command(run[1], True, False)
                else {"todo": _plain(item) or title}
            )
            selectors = [
                draft.add(f"P{number}" if f"P{number}" not in draft.ids else f"proof-{number}", title=title, **action)
            ]
        draft.stages.append({"title": title, "tests": selectors})


def _is_range(text: str, draft: Draft) -> bool:
    span = re.fullmatch(r"(([^\W\d]+)(\d{1,9}))(?:-|–|\.\.)(\2(\d{1,9}))", text)
    return bool(span and {span[1], span[4]} <= draft.ids and int(span[3]) <= int(span[5]))


def _inline(node: SyntaxTreeNode) -> Iterator[str]:
    return (part.content for part in node.walk() if part.type in ("inline", "fence", "code_block"))


def _read_markdown(source: Source) -> Draft | None:
    draft, lines, section = Draft(source, ""), source.text.split("\n"), ""
    proof: list[str] = []
    for node in SyntaxTreeNode(_MARKDOWN.parse(source.text)).children:
        written = lines[slice(*node.map)] if node.map else []
        if node.type == "heading":
            section = _plain(" ".join(_inline(node)), keep_code=False)
            if node.tag == "h1" and not draft.name:
                draft.name = section
                continue
        elif node.type == "ordered_list" and draft.rows and not proof and _PROOF_HEADING.search(section):
            proof = [" ".join(_inline(item)) for item in node.children]
            _add_stages(draft, proof)
            continue
        elif node.type == "table":
            header = [" ".join(_inline(cell)) for cell in node.children[0].children[0].children]
            body = [cells_of(line, len(header)) for line in written[2:]]
            if roles := _columns(header, body):
                _add_rows(draft, header, body, roles, section)
                continue
            draft.notes.append(
                f"The table with the columns {', '.join(header)} holds no tests; it is kept as a comment."
            )
        draft.comment("\n".join(written))
    draft.name = draft.name or source.path.stem
    return draft if draft.rows else None


def _read_csv(source: Source) -> Draft | None:
    draft = Draft(source, source.path.stem)
    try:
        records = [cells for _, cells in files.csv_records(source.text, str(source.path))]
    except LoadError:
        if source.path.suffix.lower() in (".csv", ".tsv"):
            raise
        return None
    for index, header in enumerate(records[:20]):  # a spreadsheet may have a title above its header
        if roles := _columns(header, records[index + 1 :]):
            _add_rows(draft, header, records[index + 1 :], roles, "")
            break
        draft.comment(" ".join(header))
    return draft if draft.rows else None


def read(source: Source) -> Draft | None:
    return _read_markdown(source) or _read_csv(source)
