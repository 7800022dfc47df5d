"""Raw bodies: keeping a value that a template put into one from changing its structure, and reading multipart."""

import email.policy
import html
import re
from email.parser import BytesParser
from typing import NamedTuple
from urllib.parse import quote_plus

from matrix.language.templates import Body
from matrix.language.values import MISSING, parse_json, to_json


def _in_json(before: str, value: str) -> str:
    if '"' in re.sub(r'"(?:[^"\\]|\\.)*"', "", before, flags=re.DOTALL):
        return to_json(value)[1:-1]
    return to_json(value) if parse_json(value) is MISSING else value


def _in_xml(before: str, value: str) -> str:
    if before.rfind("<![CDATA[") > before.rfind("]]>"):
        return value.replace("]]>", "]]]]><![CDATA[>")
    return html.escape(value)


def _in_form(before: str, value: str) -> str:
    return quote_plus(value, errors="replace")


def escaped(body: str, content_type: str) -> str:
    escapes = {"json": _in_json, "xml": _in_xml, "x-www-form-urlencoded": _in_form}
    media_type = content_type.partition(";")[0].lower()
    escape = next((escape for sign, escape in escapes.items() if sign in media_type), None)
    if not isinstance(body, Body) or not escape:
        return body
    text = ""
    for piece, given in body.pieces:
        text += escape(text, piece) if given else piece
    return text


class Part(NamedTuple):
    field: str
    filename: str | None
    type: str
    content: bytes


def parts_of(content_type: str, body: bytes) -> list[Part]:
    """Those of a multipart body. A malformed one has none."""
    head = f"Content-Type: {' '.join(content_type.split())}\r\n\r\n".encode(errors="replace")
    found = []
    try:
        for part in BytesParser(policy=email.policy.HTTP).parsebytes(head + body).iter_parts():
            name, data = part.get_param("name", "", "content-disposition"), part.get_payload(decode=True)
            found.append(
                Part(str(name), part.get_filename(), part.get_content_type(), data if isinstance(data, bytes) else b"")
            )
    except (ValueError, LookupError, AttributeError):  # as the parser meets a malformed header
        return []
    return found
