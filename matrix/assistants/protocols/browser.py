"""A chat page. Playwright is an extra, so the part that drives the page is loaded only for a conversation."""

from collections.abc import Mapping
from typing import Any, Final

from matrix.assistants.base import Conversation, scripted
from matrix.assistants.keys import TRACED
from matrix.kinds.descriptors import Protocol
from matrix.language import scalars as s
from matrix.language.shapes import Field


def _start(spec: Mapping[str, Any]) -> Conversation:
    from matrix.assistants.protocols.browser_page import Chat

    return Chat(spec)


PROTOCOL: Final = Protocol(
    keys={
        "url": Field(s.URL, "The chat page", required=True),
        "input": Field(s.FILLED, "The selector of the text box", required=True),
        "send": Field(s.FILLED, "The selector of the send button; by default, Enter is pressed"),
        "reply": Field(s.FILLED, "The selector of the assistant's messages", required=True),
        "stop": Field(s.FILLED, "The selector of the stop button, shown while it answers"),
        "quiet": Field(s.TIME_LIMIT, "A reply is complete once unchanged for this long, by default 1s"),
        "tools": TRACED,
    },
    start=_start,
    stand_in=scripted,
)
