"""Keys that several protocols have."""

from typing import Final

from matrix.assistants.base import ANSWER_CHECKS
from matrix.language import scalars as s
from matrix.language.shapes import DATA, Field, ListOf, MapOf, Name, Obj

OTLP: Final = Obj(
    "otlp tools",
    {
        "otlp": Field(s.TRUE, "Take tool calls from the spans received at `run.otlp`", required=True),
        "wait": Field(s.TIME_LIMIT, "How long to wait for the trace, by default 10s"),
        "settle": Field(s.DURATION, "How long no new span must arrive, by default 500ms"),
    },
)
TRACED: Final = Field(OTLP, "Take tool calls from OpenTelemetry")
TARGET: Final = Field(Name("targets"), "Where it answers", required=True)
PATH: Final = Field(s.PATH, "Joined to the target's URL")
PARAMS: Final = Field(MapOf(s.TEXT, DATA), "More keys for the request; null removes one")
FINISH: Final = Field(ListOf(s.FILLED, single=True), "More finish reasons that mean a whole reply")
BLOCKED: Final = Field(
    Obj("guardrail answer", {key: check.field for key, check in ANSWER_CHECKS.items() if check.field}, empty=False),
    "How an answer looks when a guardrail blocked it",
)
ANSWERS: Final = Field(
    Obj(
        "pause answers",
        {
            "approve": Field(DATA, "Sent by `resume: approve`", required=True),
            "deny": Field(DATA, "Sent by `resume: deny`", required=True),
        },
    ),
    "What `resume` sends, for an app that has answers of its own",
)
ALL_OF_CALLS: Final = ("tools", "arguments", "result", "failed")
"""What a protocol shows if it shows all about tool calls."""
