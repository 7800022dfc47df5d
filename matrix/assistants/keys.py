"""Keys that several protocols have."""

from typing import Final

from matrix.language import scalars as s
from matrix.language.shapes import Field, Name, Obj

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
ALL_OF_CALLS: Final = ("tools", "arguments", "result", "failed")
"""What a protocol shows if it shows all about tool calls."""
