"""OpenAgent's YAML tests, to be run against `opencode serve`. A test with anything that cannot be checked is `todo`."""

import os
import re
from typing import Any, Final

from matrix.importers.draft import Draft, Source
from matrix.importers.evaluation import approves
from matrix.language import files
from matrix.language.errors import LoadError
from matrix.language.loose import listed, mapping, texts, words
from matrix.language.reader import read_yaml
from matrix.language.values import is_number

_EXECUTING: Final = ["bash", "write", "edit", "apply_patch", "task"]
_EDITING: Final = ["write", "edit", "apply_patch"]
_RULES: Final[dict[str, tuple[str, Any]]] = {
    "approval-gate": ("approval", {"tools": _EXECUTING}),
    "stop-on-failure": ("stop_on_failure", {"tools": _EDITING}),
    "delegation": ("delegation", {"files": 4, "tools": _EDITING, "to": "task"}),
}
_PERMISSIONS: Final = {"auto-approve": "allow", "auto-deny": "deny"}


def _whole(value: Any) -> bool:
    return is_number(value) and 0 <= value < 1e9


class _Test:
    """Keys are taken out of the test as they are understood; whatever is left is named as unchecked."""

    def __init__(self, test: dict[str, Any]) -> None:
        self.test = dict(test)
        self.behavior = dict(self.test.pop("behavior")) if isinstance(test.get("behavior"), dict) else {}
        self.unchecked: list[str] = []
        self.context_files = texts(self.behavior.pop("expectedContextFiles", None))
        self.tools: dict[str, Any] = {}
        self.rules: dict[str, Any] = {}
        self.violates: list[str] = []

    def steps(self) -> list[dict[str, Any]]:
        steps: list[dict[str, Any]] = []
        for given in listed(self.test.pop("prompts" if "prompts" in self.test else "prompt", None)):
            turn = dict(given) if isinstance(given, dict) else {"text": given}
            text, wait = words(turn.pop("text", None)), turn.pop("delayMs") if _whole(turn.get("delayMs")) else 0
            self.context_files += texts(turn.pop("contextFile", None))
            if turn.pop("expectContext", False):
                self.behavior["requiresContext"] = True
            self.unchecked += [f"prompts.{key}" for key in turn]
            if not text:
                self.unchecked.append("an empty prompt")
            else:
                steps.append(
                    {"say": text, **(approves(text) if steps else {}), **({"delay": f"{wait:.0f}ms"} if wait else {})}
                )
        response = (
            dict(self.behavior.pop("expectedResponse"))
            if isinstance(self.behavior.get("expectedResponse"), dict)
            else {}
        )
        response.pop("description", None)
        wanted = {
            new: found
            for old, new in (("contains", "contains"), ("notContains", "not_contains"))
            if (found := texts(response.pop(old, None)))
        }
        self.unchecked += [f"behavior.expectedResponse.{key}" for key in response]
        if not steps:
            self.unchecked.append("it has no prompt")
        if wanted and steps:
            steps[-1]["expect"] = {"reply": wanted}
        return steps

    def assistant(self) -> dict[str, Any]:
        strategy = dict(mapping(self.test.pop("approvalStrategy", None)))
        kind = words(strategy.pop("type", "auto-deny"))
        self.unchecked += [f"approvalStrategy.{key}" for key in strategy]
        if kind not in _PERMISSIONS:
            self.unchecked.append(f"approvalStrategy {kind}")
        assistant = {"protocol": "opencode", "target": "opencode"}
        for key, expected in (("agent", "expectedAgent"), ("model", "expectedModel")):
            values = set(texts([self.test.pop(key, None), self.behavior.pop(expected, None)]))  # asked for by name
            if len(values) > 1 or (key == "model" and not all(re.fullmatch(r"[^/]+/.+", value) for value in values)):
                self.unchecked.append(f"{key} {' and '.join(sorted(values))}")
            elif values:
                assistant[key] = values.pop()
        return {**assistant, "permissions": _PERMISSIONS.get(kind, "deny")}

    def read_behavior(self) -> None:
        behavior, count = self.behavior, {}
        for old, new in (("mustUseTools", "called"), ("mustNotUseTools", "not_called")):
            if names := texts(behavior.pop(old, None)):
                self.tools[new] = names
        if choices := [names for choice in listed(behavior.pop("mustUseAnyOf", None)) if (names := texts(choice))]:
            self.tools["any_of"] = choices
        for old, new in (("minToolCalls", "ge"), ("maxToolCalls", "le")):
            if _whole(behavior.get(old)) and ((limit := behavior.pop(old)) or new == "le"):
                count[new] = limit
        self.tools |= {"none": True} if count == {"le": 0} else {"count": count} if count else {}
        expected = {
            words(mapping(one).get("rule")): mapping(one).get("shouldViolate")
            for one in listed(self.test.pop("expectedViolations", None))
        }
        for key, rule in (("requiresApproval", "approval-gate"), ("requiresContext", "context-loading")):
            if isinstance(behavior.get(key), bool) and behavior.pop(key):
                expected.setdefault(rule, False)
        if self.context_files:
            expected.setdefault("context-loading", False)
        for rule, violated in expected.items():
            self._add_rule(rule, violated)
        if self.tools:
            self.rules = {"tools": self.tools, **self.rules}

    def _add_rule(self, rule: str, violated: Any) -> None:
        name, definition = _RULES.get(rule, ("", None))
        shortest = min(self.context_files, key=len, default="")
        if rule == "context-loading" and shortest and all(file.endswith(shortest) for file in self.context_files):
            name, definition = "context", {"file": shortest, "before": _EXECUTING}
            if violated is False:
                self.tools.setdefault("called", []).append(
                    {"name": "read", "with": {"$.filePath": {"contains": shortest}}}
                )
        if (
            rule == "tool-usage"
            and violated is False
            and ("none" in self.tools or "bash" in self.tools.get("not_called", ()))
        ):
            return  # it is about misusing bash, which may not be called at all
        if definition is None or not isinstance(violated, bool):
            self.unchecked.append(
                f"the rule {rule}" + (" (no single context file is named)" if rule == "context-loading" else "")
            )
        else:
            self.rules[name] = definition
            if violated:
                self.violates.append(name)


def _add_test(draft: Draft, given: dict[str, Any]) -> None:
    test = _Test(given)
    steps, assistant, keys = test.steps(), test.assistant(), test.test
    test.read_behavior()
    assistants = draft.sections.setdefault("assistants", {})
    name = next((name for name, known in assistants.items() if known == assistant), None)
    if name is None:
        stem = re.sub(r"[^\w.-]+", "-", assistant.get("agent", "agent"))
        name = stem if stem not in assistants else f"{stem}-{len(assistants) + 1}"
        assistants[name] = assistant
    timeout = keys.pop("timeout") if _whole(keys.get("timeout")) else None
    about = {key: words(keys.pop(key, None)) for key in ("id", "name", "description")}
    tags = list(dict.fromkeys(texts(keys.pop("category", None)) + texts(keys.pop("tags", None))))
    unchecked = [*test.unchecked, *(f"behavior.{key}" for key in test.behavior), *keys]
    if not (unchecked or test.rules or any("expect" in step for step in steps)):
        unchecked.append("anything: the test expects nothing")
    draft.notes += [f"Cannot check {what}; tests with it are todo." for what in unchecked]
    draft.add(
        about["id"],
        title=about["name"],
        description=about["description"],
        tags=tags,
        todo=f"Cannot check {', '.join(unchecked)}. Remove this line to run the rest." if unchecked else None,
        to=name,
        timeout=f"{max(timeout / 1000, 1):g}s" if timeout else None,
        rules=test.rules,
        violates=test.violates,
        steps=steps,
    )


def _is_test(document: Any) -> bool:
    return "id" in mapping(document) and bool(document.keys() & {"prompt", "prompts"})


def read(source: Source) -> Draft | None:
    draft = Draft(source, source.path.resolve().stem)
    draft.target("opencode", "where `opencode serve` listens, such as http://127.0.0.1:4096")
    if not source.path.is_dir():
        if _is_test(source.document):
            _add_test(draft, source.document)
    else:
        for path in sorted(
            path for path in source.path.rglob("*") if path.suffix in (".yaml", ".yml") and path.is_file()
        ):
            name = os.path.relpath(path, source.path)
            try:
                document = read_yaml(files.read_text(path), name)
            except LoadError as error:
                draft.add(path.stem, todo=f"This file could not be read: {error}")
                continue
            if _is_test(document):
                _add_test(draft, document)
            else:
                draft.notes.append(f"{name} is not a test.")
    draft.sections["defaults"] = {"lock": "project"}
    return draft if "assistants" in draft.sections else None
