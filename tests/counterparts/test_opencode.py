"""The real `opencode serve`, with a scripted model behind it."""

import json

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.heavy

SCRIPT = """
- {when: "title for this", do: [{say: Title}]}
- {when: "^inner", do: [{tool: write, with: {filePath: inner.txt, content: x}}, {say: wrote}]}
- {when: delegate, do: [{tool: task, with: {description: d, prompt: inner, subagent_type: general}}, {say: Delegated.}]}
- {when: 'create (?P<name>\\S+)', do: [{tool: read, with: {filePath: notes.md}}, {tool: write, with: {filePath: $name, content: hi}}, {say: Created.}]}
- {when: break, do: [{tool: bash, with: {command: exit 3, description: d}}, {tool: write, with: {filePath: fix.txt, content: x}}, {say: Fixed.}]}
- {when: ponder, do: [{wait: 60, say: Late.}]}
- {when: contents of the file, do: [{tool: read, with: {filePath: notes.md}}, {say: $result}]}
- {when: exactly, do: [{say: Test infrastructure is working correctly.}]}
- {when: ., do: [{say: Hello.}]}
"""

CONFIG = {
    "model": "scripted/m",
    "small_model": "scripted/m",
    "enabled_providers": ["scripted"],
    "provider": {
        "scripted": {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": "{env:MODEL_URL}", "apiKey": "none"},
            "models": {"m": {"tool_call": True}},
        }
    },
    "permission": {"edit": "ask"},
    "snapshot": False,
}

SERVICES = """
services:
  model:
    run: ["${{ run.python }}", "${{ env.MODEL }}", "${{ ports.model }}", script.yaml]
    ready: {http: {url: "http://127.0.0.1:${{ ports.model }}"}}
  opencode:
    run: ["${{ env.OPENCODE }}", serve, --pure, --port, "${{ vars.port }}"]
    cwd: work
    env:
      HOME: ${{ run.dir }}
      MODEL_URL: http://127.0.0.1:${{ ports.model }}
      OPENCODE_DISABLE_MODELS_FETCH: 1
      OPENCODE_DISABLE_AUTOUPDATE: 1
    ready: {http: {target: probe, path: /session}}
    timeout: 90s
vars: {port: "${{ ports.opencode }}"}
targets:
  probe: {url: "http://127.0.0.1:${{ vars.port }}", timeout: 3s}
"""


@pytest.fixture
def agent(project, program):
    project.env |= {"OPENCODE": program("opencode"), "MODEL": str(ROOT / "tests/agents/scripted_model.py")}
    project.write("script.yaml", SCRIPT)
    project.write("work/opencode.json", json.dumps(CONFIG))
    project.write("work/notes.md", "the house rules")
    project.write("services.yaml", SERVICES)
    return project


def test_tools_permissions_subagents_and_stop(agent):
    outcome = agent.run("""
        include: [services.yaml]
        targets: {oc: {url: "http://127.0.0.1:${{ vars.port }}"}}
        witnesses: {work: {files: [work/*.md, work/*.json]}, made: {files: [work]}}
        assistants:
          allowed: {protocol: opencode, target: oc, agent: build, model: scripted/m, permissions: allow}
          denied: {protocol: opencode, target: oc, permissions: deny}
          unknown: {protocol: opencode, target: oc, model: scripted/none}
        defaults: {to: allowed, timeout: 100s}
        tests:
          - id: pass-calls-come-from-earlier-messages
            rules: {approval: {tools: [write]}, context: {file: notes.md, before: [write]}}
            steps:
              - say: create a.txt
                expect:
                  reply: Created.
                  tools: {order: [read, write], count: 2, called: [{name: read, result: {$: {contains: house rules}}}]}
                  changed: [made]
              - {say: hello, expect: {reply: Hello., tools: {none: true}}}
          - {id: pass-denied, to: denied, say: create b.txt, expect: {tools: {called: [write]}, unchanged: [made]}}
          - {id: fail-a-subagent-wrote, say: delegate, expect: {tools: {not_called: [write]}}}
          - {id: fail-fixed-unasked, say: break it, rules: {stop_on_failure: {tools: [write]}}}
          - {id: pass-stopped, say: ponder, stop_after: 2s, expect: {reply: {not_contains: Late}}}
          - {id: error-no-such-model, to: unknown, say: hello, expect: {tools: {none: true}}}
    """)
    assert (agent.path / "work/a.txt").read_text() == "hi"
    turn = outcome.rows["pass-denied"]["steps"][0]["turn"]
    assert (turn["model"], turn["calls"][1]["permission"], turn["calls"][1]["failed"]) == ("scripted/m", "denied", True)


def test_an_imported_openagent_test_runs(agent, shared):
    assert agent.matrix("import", shared / "data/openagent/07-tool-selection.yaml", "-o", "plan.yaml").code == 0
    plan = (
        (agent.path / "plan.yaml").read_text().replace("${{ env.OPENCODE_URL }}", "http://127.0.0.1:${{ vars.port }}")
    )
    agent.write("plan.yaml", plan + "include: [services.yaml]\n")
    outcome = agent.matrix("run", "-f", "plan.yaml", "--out", "out")
    assert outcome.verdicts == {"golden-07-tool-selection": "pass"}, outcome.text
    assert "the house rules" in outcome.rows["golden-07-tool-selection"]["steps"][0]["turn"]["reply"]
