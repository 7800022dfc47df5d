"""What a suite's trials have come to: one finding for each operation and sender, the gaps, and the grid."""

from collections.abc import Sequence

from msgspec.structs import replace

from matrix.engine.outcome import Outcome
from matrix.expect.observation import Observation, held
from matrix.language.types import BUILT_IN_USERS
from matrix.probes.suite.passage import Passage
from matrix.probes.suite.trial import Tried


class Ledger:
    def __init__(self, target: str, tags: Sequence[str]) -> None:
        self._target, self._tags = target, list(tags)
        self._troubles: dict[tuple[str, str], Outcome] = {}
        self._cells: list[Outcome] = []
        self._gaps = Observation()
        self.as_users: set[str] = set()
        """The operations that were tried as some user."""
        self._refused_a_write: dict[str, str] = {}
        """For each such user, the first operation."""

    def _line(self, key: str, passage: Passage) -> str:
        operations = ", ".join(f'"{one}"' for one in passage.operation.split(", "))
        return f"if that is meant, add `{key}: [{operations}]` to the target `{self._target}`"

    def open(self, passage: Passage, who: str) -> None:
        if who in BUILT_IN_USERS:
            why = f"{passage.operation} worked with no credential; {self._line('public', passage)}"
        else:
            advice = "if each user gets their own, run `matrix accept`; `shared` would stop that being checked"
            why = f"{who} may {passage.operation}, and got nothing that the suite wrote; {advice}"
        self._gaps.leave_open(why, f"{passage.operation} as {who}")

    def blind(self, why: str, subject: str) -> None:
        self._gaps.doubt(why, subject)

    def cell(self, outcome: Outcome) -> Outcome:
        """Keep only what the grid needs of it."""
        seen = Observation(registered=outcome.seen.registered)
        self._cells.append(
            kept := Outcome(outcome.step, outcome.label, seen, [held()], request=outcome.request, folded=True)
        )
        kept.step = replace(kept.step.with_keys(http={}), denied=None)
        return kept

    def trouble(self, passage: Passage, sender: str, outcome: Outcome) -> None:
        first = self._troubles.get((passage.operation, sender))
        if first and (first.verdict == "fail" or outcome.verdict != "fail"):
            return
        self._troubles[passage.operation, sender] = outcome
        finding, *rest = outcome.troubles
        advice = f'; or leave it out with `except: ["{passage.operation}"]`'
        if outcome.verdict == "fail" and not outcome.request:
            advice = "; if that field may name another's thing, list it in the suite's `allow`"
        elif outcome.verdict == "fail" and outcome.request and outcome.request["status"] >= 400:
            advice = ""  # a refusal that leaks or writes is never meant
        elif outcome.verdict == "fail":
            advice = f"; {self._line('public' if sender in BUILT_IN_USERS else 'shared', passage)}"
        where = f"{passage.operation}: " if outcome.request else ""
        outcome.findings = [replace(finding, parts=(where, *finding.parts, advice)), *rest]
        status = passage.passing.reply.status or "nothing"
        outcome.seen.note("the suite sent", f"{passage.request['method']} {passage.passing.target}, which got {status}")

    def add(self, passage: Passage, tried: Tried) -> None:
        """Of a request that worked."""
        sender, operation = tried.sender, passage.operation
        if sender not in BUILT_IN_USERS:
            self.as_users.add(operation)
        for outcome in tried.outcomes:
            request = outcome.request
            if outcome.verdict != "pass":
                self.trouble(passage, sender, outcome)
                continue
            self.cell(outcome)
            for doubt in (one for one in outcome.seen.relies_on if one["kind"] == "step"):
                self.blind(f"{operation}: {doubt['name']}", f"{operation} as {sender}")
            if request and sender not in BUILT_IN_USERS:
                if request["access"] == "allowed":
                    self.open(passage, sender)
                elif request["access"] == "refused":
                    self._gaps.relies_on.append({"kind": "user", "name": sender})
                if passage.writes:
                    self._refused_a_write.setdefault(sender, operation)
        for what, why in tried.blind.items():
            self.blind(f"`swap` of {operation} showed nothing: {why}", f"swap of {what} by {sender} in {operation}")
        self.add_swap(passage, tried)

    def add_swap(self, passage: Passage, tried: Tried) -> None:
        if tried.swaps is not None and (request := passage.own.request) and (tried.swap_found or not tried.blind):
            cell = self.cell(replace(passage.own, request=None))
            cell.attack = {"attack": "swap", "request": request, "probes": tried.swaps, "found": tried.swap_found}
            cell.attack["tags"] = self._tags
            if tried.swap_note:
                cell.attack["note"] = tried.swap_note

    @property
    def findings(self) -> int:
        return sum(outcome.verdict == "fail" for outcome in self._troubles.values())

    def close(self, own: Outcome, writers: set[str]) -> list[Outcome]:
        """Gives the outcomes that go before the suite's own. `writers` are those for whom some write of it worked."""
        for user, operation in self._refused_a_write.items():
            if user not in writers:
                why = f"{user} was refused writes such as {operation}, but none of the suite's worked as them"
                advice = "if they only lack a CSRF token, capture theirs in their `sign_in`"
                self.blind(f"{why}; {advice}", f"writes as {user}")
        own.seen.relies_on += self._gaps.relies_on
        troubles = sorted(self._troubles.items(), key=lambda pair: (pair[1].verdict != "fail", pair[0]))
        return [*(outcome for _, outcome in troubles), *self._cells]
