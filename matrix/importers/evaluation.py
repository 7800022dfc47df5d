"""Evaluation cases in JSON: prompts, expected tools, an expected result, checks and a global rubric."""

import json
import re
from typing import Any, Final

from matrix.importers.draft import Draft, Live, Source
from matrix.language.loose import listed, mapping, texts, words

_FOLLOW_UPS: Final = ("followup", "followups", "follow_up", "follow_ups")
_KNOWN: Final = (
    *("id", "title", "name", "kind", "prompt", "prompts", "expected_tools", "expected_result", "checks"),
    *("fixture_override", "reviewer_followup", *_FOLLOW_UPS),
)
_YES = re.compile(r"(?i)\W*(yes|ok(ay)?|sure|go ahead|proceed|approved?|confirm(ed)?|да)\b")
_ASSIGNMENT: Final = r"([A-Za-z_]\w*)=(\S*)"


def approves(text: str) -> dict[str, bool]:
    """The key that marks a later turn as an approval, if it reads as one."""
    return {"approves": True} if _YES.match(text) else {}


def _find(source: Source) -> tuple[Any, str, str]:
    """The JSON in a file that may have other lines round it, and those lines."""
    for start in list(re.finditer(r"(?m)^[ \t]*(?=[{\[])", source.text))[:20]:
        try:
            document, end = json.JSONDecoder().raw_decode(source.text, start.end())
        except (ValueError, RecursionError):
            continue
        if (isinstance(document, list) and start.start() == 0) or "cases" in mapping(document):
            return document, source.text[: start.start()], source.text[end:]
    return source.document, "", ""


def _reset(variables: dict[str, str]) -> list[dict[str, Any]]:
    return [{"shell": {"run": '"$RESET"', "env": {"RESET": Live("${{ env.FIXTURE_RESET }}"), **variables}}}]


def _scripted(instructions: str) -> list[str] | None:
    """The replies that a reviewer is told to give, one for each variant; None if they are only described."""
    parts = re.split(r"(?i)\s*\b(?:also )?(?:run|try) (?:an?|the) [\w -]*variant(?=:)", instructions)
    replies = [part.partition(":")[2].strip().strip('"“”') for part in parts]
    return replies if all(replies) else None


def _add_case(draft: Draft, case: dict[str, Any]) -> None:
    prompts, override = texts(case.get("prompts", case.get("prompt"))), words(case.get("fixture_override"))
    instructions = words(case.get("reviewer_followup"))
    replies = _scripted(instructions) if instructions else None
    unknown = [key for key in case if key not in _KNOWN]
    criteria = [words(case.get("expected_result")), *(f"Check: {check}" for check in texts(case.get("checks")))]
    tools: dict[str, Any] = {"called": names} if (names := texts(case.get("expected_tools"))) else {"none": True}
    tools = {} if case.get("expected_tools") is None else tools
    variables = dict(re.findall(_ASSIGNMENT, override)) if re.fullmatch(rf"({_ASSIGNMENT}\s*)+", override) else {}
    has_rubric, todo = "rubric" in draft.sections["judge"], []
    if override and not variables:
        todo.append(f"Set the fixture up: {override}")
    if instructions and not replies:
        todo.append(f"Add the further turn: {instructions}")
    if not prompts:
        todo.append("The case has no prompt.")
    if not (tools or any(criteria) or has_rubric):
        todo.append("The case expects nothing.")
    todo += [
        f"Cannot check `{key}`: {words(case[key])}" for key in unknown if re.search("expect|must|forbid|assert", key)
    ]
    draft.notes += [f"The key `{key}` is not checked; it is in each row's description." for key in unknown]
    if variables:
        draft.fill_in.append(_RESET_NOTE)
    judge = "\n".join(filter(None, criteria)) or ("The assistant follows the rubric." if has_rubric else "")
    for number, reply in enumerate(replies or [""]):
        later = [*filter(None, [reply]), *(text for key in _FOLLOW_UPS for text in texts(case.get(key)))]
        first = Live("${{ vars.prompt }}") if len(prompts) > 1 else "".join(prompts)
        steps: list[dict[str, Any]] = [{"say": first}, *({"say": text, **approves(text)} for text in later)]
        own_tools = {} if number else tools  # the expected tools are those of the first way through
        expect = {key: value for key, value in (("tools", {} if later else own_tools), ("judge", judge)) if value}
        steps[-1] |= {"expect": expect} if expect else {}
        name = words(case.get("id"))
        draft.add(
            f"{name}-variant-{number + 1}" if number and name else name,
            title=words(case.get("title", case.get("name"))),
            tags=texts(case.get("kind")),
            description="\n".join(
                [instructions if replies else "", *(f"{key}: {words(case[key])}" for key in unknown)]
            ).strip(),
            todo="\n".join(todo),
            each={"prompt": prompts} if len(prompts) > 1 else None,
            setup=_reset(variables) if variables else None,
            lock="fixture" if variables and "defaults" not in draft.sections else None,
            rules={"tools": own_tools} if later and own_tools and prompts else None,
            **({} if not prompts else {"steps": steps} if later else steps[0]),
        )
        if not prompts:
            draft.comment(f"What {name or 'the case above'} expects: {words(case)}")


_RESET_NOTE: Final = (
    "FIXTURE_RESET in the environment: a program that resets the fixture. It gets any override in its environment."
)


def read(source: Source) -> Draft | None:
    document, above, below = _find(source)
    top = {"cases": document} if isinstance(document, list) else mapping(document)
    cases = listed(top.get("cases"))
    if not any(mapping(case).keys() & {"prompt", "prompts"} for case in cases):
        return None
    draft, rubric = (
        Draft(source, words(top.get("name")) or source.path.stem),
        texts(top.get("global_rubric", top.get("rubric"))),
    )
    draft.chat_and_judge({"rubric": rubric} if rubric else {})
    draft.comment(above)
    for key, value in top.items():
        if key not in ("cases", "global_rubric", "rubric", "name", "version"):
            draft.comment(f"{key}: {', '.join(texts(value))}")
    if top.get("fixture"):
        draft.sections["defaults"] = {"lock": "fixture", "setup": _reset({})}
        draft.fill_in.append(_RESET_NOTE)
    for case in cases:
        _add_case(draft, case if isinstance(case, dict) else {"case": case})
    draft.comment(below)
    return draft
