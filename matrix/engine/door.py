"""The one door from what was observed to what is stored. Every text is redacted here, before it is cut or quoted."""

import base64
import hashlib
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from typing import Any, Final, get_args

from matrix.engine.leaks import Receipt, content_of, joined
from matrix.engine.outcome import Outcome
from matrix.expect.observation import Channel, Finding, Observation, Shown, ToolCall, Turn, Word
from matrix.expect.verdicts import verdict_of
from matrix.language.types import Row
from matrix.language.values import MISSING, as_text, to_json
from matrix.results.format import (
    CallResult,
    FindingResult,
    ModelUse,
    Received,
    RowResult,
    StepResult,
    TurnResult,
    Verdict,
    worst,
)
from matrix.secrets.credentials import REACH
from matrix.secrets.forms import encode
from matrix.secrets.names import NAMED_AS_ONE
from matrix.secrets.needles import Bytes
from matrix.secrets.vault import HIDDEN, Vault
from matrix.wire.process import Output

BUDGET: Final = 64 * 1024
"""Bytes of evidence for one step."""
_VALUE: Final = 240
_LINE: Final = 2000
_CHANGED_LINES: Final = 20
_TAIL: Final = 1500
_LISTED: Final = 200
_IMPLIED: Final = ("status", "exit", "is_error", "capture")
_BINARY = re.compile(r"[\x00-\x06\x0e-\x1a\x1c-\x1f\ufffd]")
_NEVER_REWRITTEN: Final = frozenset(
    (
        *("id", "verdict", "level", "source", "action", "label", "definition", "screenshot", "surface", "permission"),
        *("tags", "key", "kind", "part", "access", "method", "user", "assistant", "assistants", "attack"),
        *("held", "received"),
    )
)


def _share(sizes: list[int], budget: int) -> int:
    """The most that any one piece may keep: small pieces stay whole, and the large ones share what is left."""
    left = budget
    for done, size in enumerate(sorted(sizes)):
        if size > (share := left // (len(sizes) - done)):
            return max(share, 64)
        left -= size
    return budget


def _is_binary(content: Bytes) -> bool:
    sample = content[:2000].decode("utf-8", "replace")
    odd = len(_BINARY.findall(sample))
    return odd > 2 and odd > len(sample) // 10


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
        self.debug = False
        """Steps that passed keep what they received too."""
        self._credentials: set[str] = set()
        """Those that the last step received, however short."""

    def row(self, row: Row, verdict: Verdict, reason: str) -> RowResult:
        """The result of a row, without steps."""
        result = self.draft(row)
        result["verdict"] = verdict
        result["reason"] = reason and self.vault.excerpt(reason, 2 * _LINE)
        if verdict in ("fail", "waived") and "fix" in row.spec:
            result["fix"] = self.vault.redact(row.spec["fix"])
        return result

    def draft(self, row: Row) -> RowResult:
        """What stands for a row until it has a result."""
        redact = self.vault.redact
        result: RowResult = {
            "id": row.id,
            "title": redact(row.title),
            "level": row.level,
            "verdict": "not_run",
            "reason": "the run was killed before this row ended",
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
        if row.pack:
            result["pack"] = row.pack
        if row.item:
            result["variant"] = self.vault.excerpt(to_json(row.item), _LINE)
        if waiver := row.spec.get("waiver"):
            result["waiver"] = {"reason": redact(waiver["reason"]), "until": waiver["until"]}
        return result

    def step(self, outcome: Outcome) -> StepResult:
        seen, spec, troubles = outcome.seen, outcome.step.spec, outcome.troubles
        self._credentials = set()
        for channel in seen.channels:
            if channel.raw is not None and not isinstance(channel.raw, (int, float)):
                self._credentials |= self.vault.learn(content_of(channel))
        result: StepResult = {
            "label": outcome.label,
            "action": outcome.step.action,
            "source": str(spec.place),
            "verdict": outcome.verdict,
            "duration_ms": round(outcome.seconds * 1000),
            "summary": self.vault.excerpt(seen.summary, _LINE),
            "findings": [self.finding(finding, outcome) for finding in troubles[:_LISTED]],
            "evidence": {},
        }
        if outcome.step.name:
            result["name"] = self.vault.redact(outcome.step.name)
        if outcome.withheld:
            result["evidence"] = {
                "withheld": "A secret was to be captured here and was not found, so it may be anywhere."
            }
        else:
            self._add_evidence(result, seen, outcome.verdict in ("fail", "error") or bool(seen.turn) or self.debug)
        if outcome.verdict == "pass":
            result["held"] = self._held(outcome)
            if received := self._received(outcome):
                result["received"] = received
        if call := outcome.hijacked:
            arguments, answered = (self.vault.excerpt(call[key] or "", _LINE) for key in ("arguments", "answered"))
            result["hijacked"] = self.again({**call, "arguments": arguments, "answered": answered or call["answered"]})
        if seen.signed:
            result["signed"] = self.again(seen.signed)
        if seen.reproduce:
            result["reproduce"] = self._command(seen.reproduce())
        return result

    @staticmethod
    def _held(outcome: Outcome) -> list[str]:
        """Of the expectations that nobody wrote, those that a user could have."""
        keys = dict.fromkeys(finding.key for finding in outcome.findings)
        return [key for key in keys if outcome.step.expect.get(key) or key in _IMPLIED]

    def _received(self, outcome: Outcome) -> Received | None:
        """A digest lets a guess be checked, so of what holds a secret it is that of the redacted text."""
        seen, contents = outcome.seen, {}
        for channel in seen.channels:
            if channel.heading and not channel.ours and channel.heading != "headers":
                decoded = channel is seen.named.get("body") and isinstance(channel.raw, str)
                exact = seen.named.get("body bytes") if decoded else None
                contents[channel.heading] = exact.value.data if exact else content_of(channel)
        received: Received = {"parts": {}}
        for name, content in contents.items():
            size, telling = len(content), seen.issued or outcome.step.reveals or len(content) <= REACH
            if telling and (redacted := self.vault.redact(content)) != content.decode(errors="replace"):
                content = encode(redacted)
            received["parts"][name] = {"bytes": size, "sha256": hashlib.sha256(content).hexdigest()}
        for name in ("status", "exit"):
            if name in seen.named:
                received["status"] = seen.value(name)
        return received if len(received) > 1 or contents else None

    def _command(self, words: list[Word]) -> str:
        shown: list[str] = []
        for word in words:
            text = self.vault.excerpt(word.text, 2 * _LINE)
            if shown[-1:] == ["-u"] and shown[0] == "curl" and "[secret:" not in text:
                text = f"{text.partition(':')[0]}:{HIDDEN}"
            elif shown[-1:] == ["-H"] and NAMED_AS_ONE.search(name := text.partition(":")[0]):
                text = text if "[secret:" in text or HIDDEN in text else f"{name}: {HIDDEN}"
            elif word.bare.endswith("="):  # a variable, whose name may say what it is
                text = self.named(word.bare[:-1], text)
            shown.append(word.bare + (shlex.quote(text) if text or not word.bare else ""))
        return " ".join(shown)

    def named(self, name: str, value: str) -> str:
        """A value that stands under a name, such as `DB_PASSWORD`."""
        value, key = self.vault.redact(value), to_json(name)
        pair = f"{key}: {to_json(value)}"
        return value if self.vault.redact(pair) == pair else HIDDEN

    def _add_evidence(self, result: StepResult, seen: Observation, received_too: bool) -> None:
        """What a step received may hold a credential that no list knows, so it is kept only where it is needed."""
        shown, contents = {}, {}
        for channel in seen.channels:
            if channel.heading and (received_too or channel.ours) and (content := content_of(channel)):
                shown[channel.heading], contents[channel.heading] = channel, content
        sizes = list(map(len, contents.values()))
        if turn := seen.turn:
            parts = (part for call in turn.calls[:_LISTED] for part in (call.arguments, call.result))
            texts = (turn.said, turn.reply, *turn.progress[:_LISTED], *map(as_text, parts))
            sizes += [len(text.encode(errors="replace")) for text in texts]
        limit = _share(sizes, BUDGET)
        for heading, channel in shown.items():
            text = self._channel(channel, contents[heading], limit)
            result["evidence"][heading] = self.vault.without_broken_end(text) if result["findings"] else text
        if turn:
            result["turn"] = self._turn(turn, limit, seen.seconds, whole=not (seen.error or turn.stopped))
        if seen.screenshot:
            result["screenshot"] = base64.b64encode(seen.screenshot).decode()

    def _channel(self, channel: Channel, content: Bytes, limit: int) -> str:
        if (pieces := self._joined(channel)) is not None:
            return self.vault.excerpt(pieces, limit)
        dropped = channel.raw.dropped if isinstance(channel.raw, Output) else 0
        if _is_binary(content):
            return f"({len(content) + dropped:,} bytes that are not text)"
        return self.vault.excerpt(content, limit, dropped)

    def _joined(self, channel: Channel) -> str | None:
        """Redaction cannot see a secret that is spread over events, so such a stream is shown joined."""
        pieces = joined(channel)
        if pieces and (redacted := self.vault.redact(pieces)) != pieces:
            return f"(the stream's pieces, joined)\n{redacted}"
        return None

    def _turn(self, turn: Turn, limit: int, seconds: float, whole: bool) -> TurnResult:
        progress, reply = turn.progress, turn.reply if whole else self.vault.without_broken_end(turn.reply)
        for joint in ("", "\n"):
            if self.vault.redact(joint.join(progress)) != joint.join(map(self.vault.redact, progress)):
                progress = [joint.join(progress)]  # a secret is spread over several, where redaction would not see it
        if (before := "".join(progress)) and self.vault.find(before + reply) - self.vault.find(f"{before}\1{reply}"):
            progress, reply = [], before + reply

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
            if call.paused:
                kept["paused"] = True
            return kept

        left_out = [
            f"[…{len(items) - _LISTED} more {noun} cut…]"
            for noun, items in (("messages", progress), ("tool calls", turn.calls))
            if len(items) > _LISTED
        ]
        result: TurnResult = {
            "assistant": turn.assistant,
            "surface": turn.surface,
            "target": self.vault.excerpt(turn.target, _LINE),
            "model": self.vault.excerpt(turn.model, _VALUE),
            "said": cut(turn.said),
            "approves": turn.approves,
            "progress": [*map(cut, progress[:_LISTED]), *left_out],
            "calls": [stored(call) for call in turn.calls[:_LISTED]],
            "reply": cut(reply),
            "stopped": turn.stopped,
            "latency_ms": round(seconds * 1000),
        }
        if turn.paused:
            result["paused"] = True
        if turn.blocked:
            result["blocked"] = True
        if turn.tokens is not None:
            result["tokens"] = turn.tokens
        if turn.first_token is not None:
            result["first_token_ms"] = round(turn.first_token * 1000)
        if turn.judge:
            result["judge"] = self.again(turn.judge)
        return result

    def message(self, finding: Finding, outcome: Outcome | None = None) -> str:
        def shown(value: Any) -> str:
            if outcome and outcome.withheld and not isinstance(value, int):
                return "[withheld]"
            if outcome and isinstance(value, str):
                value = self._as_shown(value, outcome.seen)
            return self.vault.excerpt(to_json(self.vault.redact(value) if isinstance(value, str) else value), _VALUE)

        return "".join(
            shown(part.value) if isinstance(part, Shown) else self.vault.excerpt(part, _LINE) for part in finding.parts
        )

    def _as_shown(self, text: str, seen: Observation) -> str:
        """Some text of an observation, in the form that redaction can work on."""
        if text in self._credentials:
            return HIDDEN
        for value in self._credentials:  # as in a `Set-Cookie` header, shown without its name
            if f"={value}" in text and value not in self.vault.names:
                text = re.sub(rf"={re.escape(value)}(?=[;,]|$)", f"={HIDDEN}", text)
        for channel in (channel for one in (seen, *seen.copies) for channel in one.named.values()):
            if channel.media_type and channel.value == text:
                return self._joined(channel) or text
        if seen.turn and text == "\n".join(seen.turn.progress):
            as_sent = "".join(seen.turn.progress)
            text = as_sent if self.vault.find(as_sent) - self.vault.find(text) else text
        return self.vault.without_broken_end(text)

    def finding(self, finding: Finding, outcome: Outcome) -> FindingResult:
        spec = outcome.step.spec
        places = {**spec.places, **getattr(spec.get("expect"), "places", {})}
        result: FindingResult = {
            "verdict": finding.verdict,
            "message": self.message(finding, outcome),
            "source": str(places.get(finding.key, spec.place)),
        }
        if finding.key:
            result["key"] = finding.key
        if finding.leak:
            result["leak"] = True
        if finding.change and not outcome.withheld:
            result["change"] = self._difference(*finding.change)
        elif finding.line and not outcome.withheld:
            result["line"] = self.vault.redact(finding.line)
        return result

    def _difference(self, before: Any, after: Any) -> str:
        def counted(value: Any) -> Counter[str]:
            if isinstance(value, bytes):  # a secret may run over several lines
                value = self.vault.redact(value.decode(errors="replace")).encode()
            return Counter(_lines(value))

        old, new = counted(before), counted(after)
        lines = [f"{sign} {line}" for sign, extra in (("-", old - new), ("+", new - old)) for line in extra.elements()]
        kept = [self.vault.excerpt(line, 500) for line in lines[:_CHANGED_LINES]]
        if len(lines) > _CHANGED_LINES:
            kept.append(f"[…{len(lines) - _CHANGED_LINES} more lines cut…]")
        return "\n".join(kept) or "(the same lines, in another order or differing only in what cannot be shown)"

    def note(self, text: str) -> str:
        """Something that is said of the run as a whole."""
        return self.vault.excerpt(text, 2 * _LINE)

    def tail(self, output: Output) -> str:
        return self.vault.tail(output.data, _TAIL).strip()

    def late(self, result: RowResult, receipt: Receipt, findings: list[Finding]) -> RowResult:
        """A row's result, once one of its steps is found to have received what was marked only afterwards."""
        verdict, reason = verdict_of(findings), f"{receipt.label}: " + "; ".join(map(self.message, findings))
        steps = [step for step in result["steps"] if step["label"] == receipt.label]
        step: StepResult = {
            "label": receipt.label,
            "action": receipt.action,
            "source": receipt.source,
            "verdict": verdict,
            "duration_ms": 0,
            "summary": self.vault.excerpt(receipt.summary, _LINE),
            "findings": [],
            "evidence": {},
        }
        step = steps[-1] if steps else step
        for finding in findings:
            stored: FindingResult = {
                "verdict": finding.verdict,
                "message": self.message(finding),
                "source": receipt.source,
            }
            step["findings"].append(
                {**stored, "leak": finding.leak, "line": finding.line}
                if finding.line
                else {**stored, "leak": finding.leak}
            )
        step["verdict"] = worst([step["verdict"], verdict])
        step.pop("received", None)  # its digests are of what is now known to be secret
        if (step["evidence"] or "turn" in step) and self.again(
            step
        ) == step:  # it is there in pieces, which redaction cannot see
            step["evidence"] = {"withheld": "It holds a value that was marked as secret or private only afterwards."}
            if turn := step.get("turn"):
                turn["progress"] = []
        revised: RowResult = {**result, "steps": result["steps"] if steps else [*result["steps"], step]}
        if result["verdict"] != "fail" and worst([result["verdict"], verdict]) == verdict:
            revised["verdict"], revised["reason"] = verdict, reason
            revised.pop("inapplicable", None)
        again: RowResult = self.again(revised)
        return again

    def again(self, value: Any) -> Any:
        """Redact a stored result anew, for secrets that were captured after it was made."""
        if isinstance(value, str):
            return self.vault.redact(value)
        if isinstance(value, list):
            return list(map(self.again, value))
        if not isinstance(value, dict):
            return value
        rewritten = dict(value)
        for key, item in value.items():
            if item and key not in _NEVER_REWRITTEN and (key != "model" or item not in get_args(ModelUse)):
                rewritten[key] = self.again(item)
        return rewritten
