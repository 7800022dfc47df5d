"""The forms of an HTML page, and what a browser sends for one."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Final, Literal
from urllib.parse import urljoin

from msgspec import Struct

from matrix.language.errors import Inconclusive
from matrix.language.values import as_text

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

Kind = Literal["text", "password", "hidden", "checkbox", "choice", "button"]
_KINDS: Final[dict[str, Kind]] = {
    "password": "password",
    "hidden": "hidden",
    "checkbox": "checkbox",
    "radio": "choice",
    "submit": "button",
    "image": "button",
}
_OF_A_TABLE: Final = ("table", "thead", "tbody", "tfoot", "tr")
_REFRESH = re.compile(r"(?is)([0-9]{1,9})[0-9.]*\s*[;,]\s*(?:url\s*=\s*)?(.+)")
_SOON: Final = 10


class Control(Struct, frozen=True):
    """A field, a button, or one option of a `select`."""

    name: str
    kind: Kind
    value: str
    on: bool = True
    """It is sent if nobody touches it."""
    label: str = ""
    overrides: Mapping[str, str] = {}
    """The `action`, `method` and `enctype` that a button has of its own."""
    image: bool = False
    """A button that sends where it was clicked."""

    def is_meant_by(self, wanted: Any) -> bool:
        texts = [as_text(one) for one in (wanted if isinstance(wanted, list) else [wanted])]
        return self.value in texts or (bool(self.label) and self.label in texts)


class Submission(Struct, frozen=True):
    url: str
    method: Literal["GET", "POST"]
    multipart: bool
    values: dict[str, list[str]]


class Form(Struct, frozen=True):
    attributes: Mapping[str, str]
    address: str
    """Of its page."""
    base: str
    controls: list[Control]
    automatic: bool
    """The page sends it by itself, as one does that hands a sign-in from site to site."""

    @property
    def names(self) -> frozenset[str]:
        return frozenset(control.name for control in self.controls if control.name)

    def taken(self, fields: Mapping[str, Any], hidden_too: bool) -> dict[str, Kind]:
        """The fields that it has. Without `hidden_too`, a hidden one counts only if it has that value already."""
        return {
            one.name: one.kind
            for one in sorted(self.controls, key=lambda one: one.kind != "hidden")
            if one.name in fields and (one.kind != "hidden" or hidden_too or one.is_meant_by(fields[one.name]))
        }

    def _filled(self, name: str, kind: Kind, wanted: Any) -> list[str]:
        namesakes = [one for one in self.controls if one.name == name]
        if kind in ("text", "password", "hidden"):
            return [as_text(one) for one in (wanted if isinstance(wanted, list) else [wanted]) if one is not None]
        offered = [one for one in namesakes if one.kind == kind]
        chosen = [one for one in offered if one.is_meant_by(wanted)]
        if kind == "button":
            return [chosen[0].value if chosen else offered[0].value if wanted is True else as_text(wanted)]
        if not chosen and wanted is True:
            chosen = offered[:1]
        if wanted not in (False, None) and len(chosen) < (len(wanted) if isinstance(wanted, list) else 1):
            raise Inconclusive(f"the field `{name}` offers only {', '.join(one.value for one in offered[:20])}")
        return [one.value for one in namesakes if one in chosen or one.kind == "hidden"]

    def submission(self, fields: Mapping[str, Any], hidden_too: bool) -> Submission:
        """The button that is pressed is one that `fields` names, or else the first, as by the Enter key."""
        taken, values = self.taken(fields, hidden_too), dict[str, list[str]]()
        buttons = [one for one in self.controls if one.kind == "button"]
        named = [one for one in buttons if taken.get(one.name) == "button"]
        pressed = ([one for one in named if one.is_meant_by(fields[one.name])] or named or buttons)[:1]
        for one in self.controls:
            if one.image:
                stem = f"{one.name}." if one.name else ""
                values |= {f"{stem}x": ["0"], f"{stem}y": ["0"]} if one is pressed[0] else {}
            elif one.name in taken:
                values[one.name] = self._filled(one.name, taken[one.name], fields[one.name])
            elif one.name and (one is pressed[0] if one.kind == "button" else one.on):
                values.setdefault(one.name, []).append(one.value)
        attributes = {**self.attributes, **(pressed[0].overrides if pressed else {})}
        action = attributes.get("action", "").strip()
        return Submission(
            urljoin(self.base, action) if action else self.address,
            "POST" if attributes.get("method", "").lower() == "post" else "GET",
            attributes.get("enctype", "").lower() == "multipart/form-data",
            {name: [one.replace("\r\n", "\n").replace("\n", "\r\n") for one in sent] for name, sent in values.items()},
        )

    def __str__(self) -> str:
        """A value is shown only where it tells a consent from a refusal. A long one may be a credential."""
        shown = (
            f"{one.name}: {one.value}" if one.kind in ("hidden", "button") and _is_a_word(one.value) else one.name
            for one in self.controls
            if one.name
        )
        return ", ".join(f"`{text}`" for text in list(dict.fromkeys(shown))[:30]) or "no named field"


def _is_a_word(text: str) -> bool:
    return text.isalpha() and len(text) <= 12 and text[1:].islower()


def _attributes(node: "LexborNode") -> dict[str, str]:
    return {name: value or "" for name, value in node.attributes.items()}


def _words(node: "LexborNode") -> str:
    return " ".join(node.text(separator=" ").split())


def _controls(node: "LexborNode") -> list[Control]:
    given = _attributes(node)
    name, value = given.get("name", ""), given.get("value", "")
    if node.tag == "textarea":
        return [Control(name, "text", node.text())]
    if node.tag == "select":
        options = [(one, _attributes(one)) for one in node.css("option")]
        selected = [one for one, its in options if "selected" in its]
        if "multiple" not in given:
            selected = selected[-1:] or [one for one, its in options if "disabled" not in its][:1]
        return [
            Control(name, "choice", its.get("value", _words(one)), any(one is it for it in selected), _words(one))
            for one, its in options
            if "disabled" not in its
        ]
    written = given.get("type", "submit" if node.tag == "button" else "text").lower()
    kind = _KINDS.get(written, "text")
    if written in ("reset", "button", "file"):
        return []
    if kind in ("checkbox", "choice"):
        return [Control(name, kind, given.get("value", "on"), "checked" in given)]
    overrides = {key: given[f"form{key}"] for key in ("action", "method", "enctype") if f"form{key}" in given}
    return [
        Control(name, kind, value, label=given.get("alt", _words(node)), overrides=overrides, image=written == "image")
    ]


def _around(node: "LexborNode", tag: str) -> "list[LexborNode]":
    found = []
    while parent := node.parent:
        found += [parent] if parent.tag == tag else []
        node = parent
    return found


class Page(Struct, frozen=True):
    forms: list[Form]
    text: str
    """What a person would read."""
    onward: str | None
    """Where its `<meta http-equiv=refresh>` leads at once."""


def _onward(metas: "list[LexborNode]", base: str, address: str) -> str | None:
    """A refresh after minutes ends an idle session, and one in `noscript` leads to an apology."""
    for node in metas:
        given = _attributes(node)
        found = _REFRESH.fullmatch(given.get("content", "").strip())
        if found and given.get("http-equiv", "").lower() == "refresh" and not _around(node, "noscript"):
            there = urljoin(base, found[2].strip("\"'"))
            return there if int(found[1]) <= _SOON and there != address else None
    return None


def _owner_in_a_table(node: "LexborNode", opened: "LexborNode | None") -> "LexborNode | None":
    """A form between a table's rows is parsed as empty, and a browser gives it the fields that follow it there."""
    if not opened or opened.child or not opened.parent or opened.parent.tag not in _OF_A_TABLE:
        return None
    return opened if _around(opened, "table")[0].mem_id in [one.mem_id for one in _around(node, "table")] else None


def read_page(html: str, address: str) -> Page:
    from selectolax.lexbor import LexborHTMLParser

    tree = LexborHTMLParser(html)
    base = next((urljoin(address, _attributes(node)["href"].strip()) for node in tree.css("base[href]")), address)
    nodes = {node.mem_id: node for node in tree.css("form")}
    by_id = {node.id: node for node in nodes.values()}
    controls, operated = {key: list[Control]() for key in nodes}, set[int]()
    opened = None
    for node in tree.css("form, input, button, select, textarea"):
        if node.tag == "form":
            opened = node
            continue
        given = _attributes(node)
        owner = next(iter(_around(node, "form")), None) or _owner_in_a_table(node, opened)
        owner = by_id.get(given["form"]) if "form" in given else owner
        if owner and not any("disabled" in one.attributes for one in (node, *_around(node, "fieldset"))):
            controls[owner.mem_id] += _controls(node)
            if given.get("type", "").lower() != "hidden" and not _around(node, "noscript"):
                operated.add(owner.mem_id)
    scripts = [node.text() for node in tree.css("script")] + [
        _attributes(one)["onload"] for one in tree.css("[onload]")
    ]
    scripted = len(nodes) == 1 and not tree.css("a[href]") and any(".submit(" in script for script in scripts)
    forms = [
        Form(_attributes(node), address, base, controls[key], scripted and key not in operated)
        for key, node in nodes.items()
    ]
    tree.strip_tags(["script", "style"])
    return Page(forms, _words(tree.body) if tree.body else "", _onward(tree.css("meta[http-equiv]"), base, address))
