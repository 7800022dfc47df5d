"""OpenAgent's YAML tests, to be run against `opencode serve`. A test with anything that cannot be checked is `todo`."""

import os
import re
from typing import Any, Final

from matrix.importers.draft import Draft, Source
from matrix.importers.evaluation import approves
from matrix.importers.openagent.checks import Checks
from matrix.language import files
from matrix.language.errors import LoadError
from matrix.language.loose import listed, mapping, texts, words
from matrix.language.reader import read_yaml
from matrix.language.values import is_number

_IGNORED: Final = (
    *("assertions", "behavior.approvalExpectations", "behavior.contentExpectations", "behavior.debug"),
    *("behavior.delegationExpectations", "behavior.forbiddenTools", "behavior.mayUseTools"),
    *("behavior.mustUseDedicatedTools", "behavior.shouldContainInAnyMessage"),
)
"""OpenAgent's own runner reads none of these."""
_PERMISSIONS: Final = {"auto-approve": "allow", "auto-deny": "deny"}


def _whole(value: Any) -> bool:
    return is_number(value) and 0 <= value < 1e9


class _Test:
    """Keys are taken out of the test as they are understood; whatever is left is named as unchecked."""

    def __init__(self, test: dict[str, Any]) -> None:
        self.test = dict(test)
        self.behavior = dict(self.test.pop("behavior")) if isinstance(test.get("behavior"), dict) else {}
        self.unchecked: list[str] = []
        self.ignored: list[str] = []
        self.context_files = texts(self.behavior.pop("expectedContextFiles", None))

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
        wanted, unwanted = (texts(response.pop(key, None)) for key in ("contains", "notContains"))
        self.unchecked += [f"behavior.expectedResponse.{key}" for key in response]
        if not steps:
            self.unchecked.append("it has no prompt")
        for step in steps if unwanted else ():
            step["expect"] = {"reply": {"not_contains": unwanted}}
        if wanted and steps:
            steps[-1].setdefault("expect", {}).setdefault("reply", {})["contains"] = wanted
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

    def checks(self, steps: list[dict[str, Any]]) -> Checks:
        checks, behavior, count = Checks(steps), self.behavior, {}
        for old, new in (("mustUseTools", "called"), ("mustNotUseTools", "not_called")):
            if names := texts(behavior.pop(old, None)):
                checks.add(new, *names)
        if choices := [names for choice in listed(behavior.pop("mustUseAnyOf", None)) if (names := texts(choice))]:
            checks.either(choices)
        for old, new in (("minToolCalls", "ge"), ("maxToolCalls", "le")):
            if _whole(behavior.get(old)) and ((limit := behavior.pop(old)) or new == "le"):
                count[new] = limit
        checks.tools |= {"none": True} if count == {"le": 0} else {"count": count} if count else {}
        expected = {
            words(mapping(one).get("rule")): mapping(one).get("shouldViolate")
            for one in listed(self.test.pop("expectedViolations", None))
        }
        if self._flag("shouldDelegate"):
            checks.add("called", "task")
        if self._flag("requiresApproval"):
            expected.setdefault("approval-gate", False)
            checks.must_ask()
        if self._flag("requiresContext") or self.context_files:
            expected.setdefault("context-loading", False)
            self.ignored += [f"The context file `{file}`" for file in checks.must_read(self.context_files)]
        for rule, violated in expected.items():
            if not (isinstance(violated, bool) and checks.rule(rule, violated)):
                self.unchecked.append(f"{'a violation of ' if violated is True else ''}the rule {rule}")
        return checks

    def _flag(self, key: str) -> bool:
        return isinstance(self.behavior.get(key), bool) and bool(self.behavior.pop(key))


def _add_test(draft: Draft, given: dict[str, Any]) -> None:
    test = _Test(given)
    steps, assistant, keys = test.steps(), test.assistant(), test.test
    checks = test.checks(steps)
    rules = {"tools": checks.tools, **checks.rules} if checks.tools else checks.rules
    assistants = draft.sections.setdefault("assistants", {})
    name = next((name for name, known in assistants.items() if known == assistant), None)
    if name is None:
        stem = re.sub(r"[^\w.-]+", "-", assistant.get("agent", "agent"))
        name = stem if stem not in assistants else f"{stem}-{len(assistants) + 1}"
        assistants[name] = assistant
    timeout = keys.pop("timeout") if _whole(keys.get("timeout")) else None
    about = {key: words(keys.pop(key, None)) for key in ("id", "name", "description")}
    tags = list(dict.fromkeys(texts(keys.pop("category", None)) + texts(keys.pop("tags", None))))
    left = [*(f"behavior.{key}" for key in test.behavior), *keys]
    ignored = [*test.ignored, *(f"`{key}`" for key in left if key in _IGNORED)]
    draft.notes += [f"{what} is not checked: OpenAgent's own runner ignores it too." for what in ignored]
    unchecked = [*test.unchecked, *(key for key in left if key not in _IGNORED)]
    if not (unchecked or rules or any("expect" in step for step in steps)):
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
        rules=rules,
        violates=checks.violates,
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
    draft.notes.append(
        "A row checks the rules that its test names. OpenAgent's runner also fails on errors of the others."
    )
    draft.sections["defaults"] = {"lock": "project"}
    return draft if "assistants" in draft.sections else None
