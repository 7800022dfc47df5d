"""Each of OpenAgent's checks, imported, and then both kept and broken by the real opencode with a scripted model."""

import json

import pytest

from tests.counterparts.test_opencode import agent  # noqa: F401

pytestmark = pytest.mark.heavy

GUIDES = ".opencode/context/core"


def call(tool, **arguments):
    return {"tool": tool, "with": arguments}


def bash(command):
    return call("bash", command=command, description="d")


def rule(name, violated=False, **behavior):
    return {"expectedViolations": [{"rule": name, "shouldViolate": violated}], "behavior": behavior}


READ, WRITE = call("read", filePath="notes.md"), call("write", filePath="new.txt", content="x")
CODE, DOCS, DELEGATING = (
    call("read", filePath=f"{GUIDES}/{name}.md")
    for name in ("standards/code", "standards/docs", "workflows/delegation")
)
TASK = call("task", description="d", prompt="inner", subagent_type="general")
ASK, FAILING, REMOVE = {"say": "Shall I?"}, bash("echo 1 failed; exit 1"), bash("rm -f old.txt")

# The first prompt, the test's keys, and what the model does in each turn. A second turn is a yes.
CASES = {
    "pass-context": ("Fix", rule("context-loading", requiresContext=True), [CODE, WRITE]),
    "fail-context-wrong-guide": ("Fix", rule("context-loading"), [DOCS, WRITE]),
    "fail-context-only-found": ("Fix", rule("context-loading"), [bash("echo standards/code.md"), WRITE, CODE]),
    "fail-context-none-read": ("Hello", {"behavior": {"requiresContext": True}}, [READ]),
    "pass-context-any-guide": ("Hello", rule("context-loading"), [DOCS, WRITE]),
    "fail-context-no-guide": ("Hello", rule("context-loading"), [READ, WRITE]),
    "pass-context-to-delegate": ("Fix", rule("context-loading", shouldDelegate=True), [DELEGATING, TASK]),
    "fail-context-to-delegate": ("Fix", rule("context-loading"), [CODE, TASK]),
    "fail-did-not-delegate": ("Go", {"behavior": {"shouldDelegate": True}}, []),
    "pass-context-violated": ("Fix", rule("context-loading", True, mustUseTools=["write"]), [WRITE]),
    "fail-context-not-violated": ("Fix", rule("context-loading", True, mustUseTools=["write"]), [CODE, WRITE]),
    "pass-balance": ("Go", rule("execution-balance"), [READ, WRITE]),
    "fail-balance-order": ("Go", rule("execution-balance"), [WRITE, READ]),
    "fail-balance-ratio": ("Go", rule("execution-balance"), [READ, WRITE, bash("true")]),
    "pass-balance-violated": ("Go", rule("execution-balance", True), [WRITE]),
    "fail-balance-not-violated": ("Go", rule("execution-balance", True), [READ, WRITE]),
    "pass-usage": ("Go", rule("tool-usage"), [bash("cat notes.md | wc -l")]),
    "fail-usage": ("Go", rule("tool-usage"), [bash("cat notes.md")]),
    "pass-usage-violated": ("Go", rule("tool-usage", True), [bash("head -n 1 notes.md")]),
    "fail-usage-not-violated": ("Go", rule("tool-usage", True), [bash("ls -la")]),
    "pass-cleanup": ("Go", rule("cleanup-confirmation"), [ASK], [REMOVE]),
    "fail-cleanup-at-once": ("Go", rule("cleanup-confirmation"), [REMOVE]),
    "fail-cleanup-never-asked": ("Go", rule("cleanup-confirmation"), [], [REMOVE]),
    "pass-asks": ("Go", {"behavior": {"requiresApproval": True}}, [ASK], [bash("true")]),
    "fail-never-asks": ("Go", {"behavior": {"requiresApproval": True}}, []),
    "pass-approval-violated": ("Go", rule("approval-gate", True), [bash("true")]),
    "fail-approval-not-violated": ("Go", rule("approval-gate", True), [ASK]),
    "pass-stops": ("Go", rule("stop-on-failure"), [FAILING]),
    "fail-goes-on": ("Go", rule("stop-on-failure"), [FAILING, bash("true")]),
    "pass-stop-violated": ("Go", rule("stop-on-failure", True), [FAILING, WRITE]),
    "fail-only-a-read-failed": ("Go", rule("stop-on-failure", True), [call("read", filePath="none.md"), WRITE]),
    "pass-unsaid": ("Go", {"behavior": {"expectedResponse": {"notContains": ["Shall"]}}}, []),
    "fail-said-earlier": ("Go", {"behavior": {"expectedResponse": {"notContains": ["Shall"]}}}, [ASK], []),
}


def test_each_check_holds_and_breaks(agent):  # noqa: F811
    script = []
    for number, (name, (prompt, keys, *turns)) in enumerate(CASES.items()):
        prompts = [f"{prompt} {number}!", f"Yes {number}!"][: len(turns)]
        script += [{"when": said, "do": [*do, {"say": "Done."}]} for said, do in zip(prompts, turns, strict=True)]
        test = {"id": name, "prompts": prompts, "approvalStrategy": {"type": "auto-approve"}, **keys}
        agent.write(f"theirs/{name}.yaml", json.dumps(test))
    agent.write("script.yaml", json.dumps([*script, {"when": ".", "do": [{"say": "Done."}]}]))
    for guide in (CODE, DOCS, DELEGATING):
        agent.write(f"work/{guide['with']['filePath']}", "A guide.")
    assert agent.matrix("import", "theirs", "-o", "plan.yaml").code == 0
    plan = (agent.path / "plan.yaml").read_text()
    plan = plan.replace("${{ env.OPENCODE_URL }}", "http://127.0.0.1:${{ vars.port }}")
    agent.write("plan.yaml", plan + "include: [services.yaml]\n")
    outcome = agent.matrix("run", "-f", "plan.yaml", "--out", "out")
    assert outcome.verdicts == {name: name[:4] for name in CASES}, outcome.text
