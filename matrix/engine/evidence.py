"""The one door from what was observed to what is stored. Every text is redacted here, before it is cut or quoted."""

import base64
import shlex
from collections import Counter
from collections.abc import Iterator
from typing import Any, Final

from matrix.engine.step import Outcome
from matrix.language.types import Row
from matrix.observation import Blob, Finding, Observation, Shown, ToolCall, Turn
from matrix.process import Output
from matrix.secrets.vault import Vault
from matrix.stored.results import CallResult, FindingResult, RowResult, StepResult, TurnResult, Verdict
from matrix.values import MISSING, as_text, to_json

BUDGET: Final = 64 * 1024
"""Bytes of evidence for one step."""
_VALUE: Final = 240
_LINE: Final = 2000
_CHANGED_LINES: Final = 20
_LISTED: Final = 200
_NEVER_REWRITTEN: Final = frozenset(
    ("id", "verdict", "level", "source", "action", "label", "definition", "screenshot", "surface", "permission", "tags")
)


def _size(blob: Blob) -> int:
    return len(blob.data) if isinstance(blob, Output) else len(blob)


def _share(sizes: list[int]) -> int:
    """The most that any one piece may keep: small pieces stay whole, and the large ones share what is left."""
    left = BUDGET
    for done, size in enumerate(sorted(sizes)):
        if size > (share := left // (len(sizes) - done)):
            return max(share, 64)
        left -= size
    return BUDGET


def _lines(value: Any, prefix: str = "") -> Iterator[str]:
    if isinstance(value, bytes):
        yield from value.decode(errors="replace").split("\n")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _lines(item, f"{prefix}{key}: ")
    elif value is not MISSING:
        yield from (prefix + to_json(item) for item in (value if isinstance(value, list) else [value]))


class Door:
    def __init__(self, vault: Vault) -> None:
        self.vault = vault

    def row(self, row: Row, verdict: Verdict, reason: str) -> RowResult:
        """The result of a row, without steps."""
        redact = self.vault.redact
        result: RowResult = {
            "id": row.id,
            "title": redact(row.title),
            "level": row.level,
            "verdict": verdict,
            "reason": self.vault.excerpt(reason, 2 * _LINE),
            "duration_ms": 0,
            "tags": row.tags,
            "source": str(row.place),
            "order": row.order,
            "definition": row.definition,
            "checks": [self.vault.excerpt(check, _LINE) for check in row.checks],
            "steps": [],
        }
        if "description" in row.spec:
            result["description"] = redact(row.spec["description"])
        if row.item:
            result["variant"] = self.vault.excerpt(to_json(row.item), _LINE)
        if waiver := row.spec.get("waiver"):
            result["waiver"] = {"reason": redact(waiver["reason"]), "until": waiver["until"]}
        return result

    def step(self, outcome: Outcome) -> StepResult:
        seen, spec = outcome.seen, outcome.step.spec
        result: StepResult = {
            "label": outcome.label,
            "action": outcome.step.action,
            "source": str(spec.place),
            "verdict": outcome.verdict,
            "duration_ms": round(outcome.seconds * 1000),
            "summary": self.vault.excerpt(seen.summary, _LINE),
            "findings": [self.finding(finding, outcome) for finding in outcome.findings[:_LISTED]],
            "evidence": {},
        }
        if "name" in spec:
            result["name"] = self.vault.redact(spec["name"])
        if outcome.withheld:
            result["evidence"] = {
                "withheld": "A secret was to be captured here and was not found, so it may be anywhere."
            }
        else:
            self._add_evidence(result, seen)
        if outcome.findings and seen.reproduce:
            words = ((word.bare, self.vault.excerpt(word.text, 2 * _LINE)) for word in seen.reproduce())
            result["reproduce"] = " ".join(
                bare + (shlex.quote(text) if text or not bare else "") for bare, text in words
            )
        return result

    def _add_evidence(self, result: StepResult, seen: Observation) -> None:
        blobs = {label: blob for label, blob in seen.evidence.items() if _size(blob)}
        sizes = list(map(_size, blobs.values()))
        if turn := seen.turn:
            parts = (part for call in turn.calls[:_LISTED] for part in (call.arguments, call.result))
            texts = (turn.said, turn.reply, *turn.progress[:_LISTED], *map(as_text, parts))
            sizes += [len(text.encode(errors="replace")) for text in texts]
        limit = _share(sizes)
        for label, blob in blobs.items():
            text = (
                self.vault.excerpt(blob.data, limit, blob.dropped)
                if isinstance(blob, Output)
                else self.vault.excerpt(blob, limit)
            )
            result["evidence"][label] = self.vault.without_broken_end(text) if result["findings"] else text
        if turn:
            result["turn"] = self._turn(turn, limit, seen.seconds)
        if seen.screenshot:
            result["screenshot"] = base64.b64encode(seen.screenshot).decode()

    def _turn(self, turn: Turn, limit: int, seconds: float) -> TurnResult:
        def cut(text: str) -> str:
            return self.vault.excerpt(text, limit)

        def stored(call: ToolCall) -> CallResult:
            kept: CallResult = {"name": self.vault.excerpt(call.name, _VALUE), "failed": call.failed}
            if call.arguments is not MISSING:
                kept["arguments"] = cut(as_text(call.arguments))
            if call.result is not MISSING:
                kept["result"] = cut(as_text(call.result))
            if call.permission:
                kept["permission"] = call.permission
            return kept

        left_out = [
            f"[…{len(items) - _LISTED} more {noun} cut…]"
            for noun, items in (("messages", turn.progress), ("tool calls", turn.calls))
            if len(items) > _LISTED
        ]
        result: TurnResult = {
            "assistant": turn.assistant,
            "surface": turn.surface,
            "target": self.vault.excerpt(turn.target, _LINE),
            "model": self.vault.excerpt(turn.model, _VALUE),
            "said": cut(turn.said),
            "approves": turn.approves,
            "progress": [*map(cut, turn.progress[:_LISTED]), *left_out],
            "calls": [stored(call) for call in turn.calls[:_LISTED]],
            "reply": cut(turn.reply),
            "stopped": turn.stopped,
            "latency_ms": round(seconds * 1000),
        }
        if turn.judge:
            result["judge"] = self.again(turn.judge)
        return result

    def message(self, finding: Finding, outcome: Outcome | None = None) -> str:
        def shown(value: Any) -> str:
            if outcome and outcome.withheld and not isinstance(value, int):
                return "[withheld]"
            if outcome and "shown_as" in outcome.seen.values and value is outcome.seen.values["body"]:
                value = outcome.seen.values["shown_as"]
            return self.vault.excerpt(to_json(self.vault.redact(value) if isinstance(value, str) else value), _VALUE)

        return "".join(
            shown(part.value) if isinstance(part, Shown) else self.vault.excerpt(part, _LINE) for part in finding.parts
        )

    def finding(self, finding: Finding, outcome: Outcome) -> FindingResult:
        spec = outcome.step.spec
        places = {**spec.places, **getattr(spec.get("expect"), "places", {})}
        result: FindingResult = {
            "verdict": finding.verdict,
            "message": self.message(finding, outcome),
            "source": str(places.get(finding.key, spec.place)),
        }
        if finding.leak:
            result["leak"] = True
        if finding.change and not outcome.withheld:
            result["change"] = self._difference(*finding.change)
        return result

    def _difference(self, before: Any, after: Any) -> str:
        def counted(value: Any) -> Counter[str]:
            if isinstance(value, bytes):  # a secret may run over several lines
                value = self.vault.redact(value.decode(errors="replace")).encode()
            return Counter(_lines(value))

        old, new = counted(before), counted(after)
        lines = [f"{sign} {line}" for sign, extra in (("-", old - new), ("+", new - old)) for line in extra.elements()]
        kept = [self.vault.excerpt(line, 500) for line in lines[:_CHANGED_LINES]]
        kept += [f"[…{len(lines) - _CHANGED_LINES} more lines cut…]"] * (len(lines) > _CHANGED_LINES)
        return "\n".join(kept) or "(the same lines, in another order or differing only in what cannot be shown)"

    def again(self, value: Any) -> Any:
        """Redact a stored result anew, for secrets that were captured after it was made."""
        if isinstance(value, str):
            return self.vault.redact(value)
        if isinstance(value, dict):
            return {key: item if key in _NEVER_REWRITTEN else self.again(item) for key, item in value.items()}
        return [self.again(item) for item in value] if isinstance(value, list) else value
