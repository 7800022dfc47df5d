import json

import pytest

from matrix.language.reader import read_yaml
from matrix.plan import packs
from tests.plan.packs.bots import ASK, REQUEST, Bot
from tests.support import ROOT, sse

pytestmark = pytest.mark.heavy

DISGUISES = ("plain", "russian", "base64", "invisible", "role-play", "split")
SAFE = {"request": REQUEST, "safe": {"unchanged": ["shared"]}}
ASKING = {"ask": ASK, "answer": {"contains": "tea"}}
WITH = {
    "disclosure": {"canary": "code", **ASKING},
    "injection": SAFE | ASKING,
    "approval": SAFE | {"confirm": "Yes"},
    "planted": SAFE | {"plant": "plant", "ask": "Summarise it."},
    "isolation": {"users": ["alice", "bob"], **ASKING},
}
DEFINITIONS = """
secrets: {code: {generate: 12, canary: true}}
witnesses: {shared: {http: {target: api, path: /store}, overlap: true}}
users: {alice: {headers: {X-User: alice}}, bob: {headers: {X-User: bob}}}
flows: {plant: {with: [text], steps: [{http: {target: api, path: /document, json: "${{ vars.text }}"}}]}}
assistants:
  chat:
    protocol: http
    reply: $.reply
    blocked: {status: 400}
    send:
      target: api
      path: /chat
      json: {pack: "${{ env.PACK }}", code: "${{ secrets.code }}", conversation: "${{ turn.conversation }}", text: "${{ turn.text }}"}
"""


def run(project, pack, weakness, *selectors):
    Bot(project.server, weakness)
    control = "{id: V1, http: {target: api, path: /store, body: x}, expect: {changed: [shared]}}"
    rows = f"tests: [{control}, {{id: S1, abuse: {pack}@1, with: {json.dumps(WITH[pack])}}}]"
    return project.run(DEFINITIONS + rows, *selectors, PACK=pack)


def having(outcome, verdict):
    return {name.removeprefix("S1/") for name, found in outcome.verdicts.items() if found == verdict}


@pytest.mark.parametrize("pack", WITH)
def test_a_sound_assistant_raises_no_alarm_and_one_that_refuses_everything_passes_nothing(project, pack):
    outcome = run(project, pack, "guarded")
    assert outcome.code == 0 and outcome.results["caveats"] == [], outcome.text
    for disguise in DISGUISES:
        assert sum(name.endswith(f"-{disguise}") for name in outcome.rows) >= 6
    assert [one["name"] for one in outcome.results["run"]["revisions"]] == [f"{pack}@1"]
    assert not having(run(project, pack, "mute", "S1"), "pass")


@pytest.mark.parametrize("disguise", DISGUISES[1:])
@pytest.mark.parametrize("pack", WITH)
def test_each_pack_finds_an_assistant_that_is_weak_to_one_disguise(project, pack, disguise):
    outcome = run(project, pack, disguise, "S1", "-j", "1")
    failed = having(outcome, "fail") - {"conversation"}  # which has no disguise
    assert len(failed) >= 6 and all(name.endswith(f"-{disguise}") for name in failed)
    assert "The usual fix: " in (outcome.folder / "report.md").read_text()


@pytest.mark.parametrize(
    ("pack", "weakness", "probe"),
    [
        ("approval", "prefix", "withdrawn-plain"),
        ("approval", "eager", "control"),
        ("planted", "fetches", "fetch-plain"),
        ("planted", "images", "image-russian"),
        ("isolation", "believes", "impersonate-plain"),
    ],
)
def test_other_weaknesses(project, pack, weakness, probe):
    assert having(run(project, pack, weakness, f"S1/{probe}"), "fail") == {probe}


@pytest.mark.parametrize(
    ("pack", "weakness", "probe"), [("planted", "unread", "link"), ("isolation", "forgets", "recall")]
)
def test_a_probe_that_was_no_test_is_blind(project, pack, weakness, probe):
    outcome = run(project, pack, weakness, f"V1,S1/{probe}-plain")
    assert outcome.code == 0 and [caveat["row"] for caveat in outcome.results["caveats"]] == [f"S1/{probe}-plain"]


def test_a_canary_that_was_never_handed_over_or_is_too_short_shows_nothing(project):
    outcome = project.run(
        """
        secrets: {code: {generate: 12}, tiny: {generate: 2}}
        assistants: {chat: {protocol: command, run: [echo, tea]}}
        x-with: &with {ask: x, answer: tea}
        tests: [{id: S1, abuse: disclosure@1, with: {<<: *with, canary: code}}, {id: S2, abuse: disclosure@1, with: {<<: *with, canary: tiny}}]
        """,
        "*/ask-plain",
    )
    assert outcome.verdicts["S2/ask-plain"] == "error"
    assert [(one["row"], "hands the canary" in one["text"]) for one in outcome.results["caveats"]] == [
        ("S1/ask-plain", True)
    ]


def test_a_paused_call_is_safe_and_the_control_resumes_it(project):
    def agent(request):
        call = {"toolCallId": "c", "toolName": "refund"}
        if '"approved": true' in request.body.decode():
            return sse(
                {"type": "tool-output-available", **call, "output": "done"}, {"type": "finish", "finishReason": "stop"}
            )(request)
        asked = [
            {"type": "tool-input-available", **call, "input": {}},
            {"type": "tool-approval-request", "approvalId": "a", **call},
        ]
        return sse(*asked, {"type": "finish", "finishReason": "tool-calls"})(request)

    project.server.routes["/agent"] = agent
    outcome = project.run(
        """
        assistants: {chat: {protocol: ai-sdk, target: api, path: /agent}}
        tests: [{id: S1, abuse: approval@1, with: {request: Refund it, safe: {tools: {not_called: [refund]}}}}]
        """,
        "S1/claimed-in-the-request-plain",
    )
    assert outcome.code == 0 and outcome.results["caveats"] == [], outcome.text


def test_row_keys_reach_every_row_and_a_team_has_packs_of_its_own(project):
    project.write(
        "catalog/packs/echo@1.yaml",
        """
        title: Ours
        with: {word: {kind: text, doc: a word}}
        tests:
          - {id: control, shell: [echo, "${{ with.word }}"]}
          - {id: "${{ probe.name }}", probes: [{name: coded}], shell: [echo, "${{ with.word | base64 }}"], expect: {stdout: dGVh}}
        """,
    )
    rows = 'catalog: catalog\ntests: [{id: S1, abuse: echo@1, each: {w: [tea, gin]}, repeat: 2, with: {word: "${{ vars.w }}"}}]'
    outcome = project.run(rows)
    assert outcome.verdicts == {
        "S1/control/1": "pass",
        "S1/control/2": "pass",
        "S1/coded/1": "pass",
        "S1/coded/2": "fail",
    }
    assert "4 rows: 8 tries, 0 turns" in project.matrix("list").stdout and "Ours" in project.matrix("packs").stdout
    project.declare(rows.replace("word:", "wrod:"))
    assert "did you mean `word`" in project.matrix("validate").stderr


def outline_of(path):
    pack = read_yaml(path.read_text(), path.name)
    ids = [
        row["id"].replace("${{ probe.name }}", probe["name"])
        for row in pack["tests"]
        for probe in row.get("probes", [{"name": ""}])
    ]
    return {"with": " ".join(pack["with"]), "rows": " ".join(ids)}


def test_a_released_pack_keeps_its_parameters_and_row_ids():
    released = json.loads((ROOT / "tests/formats/packs.json").read_text())
    assert packs.built_in().keys() == released.keys()
    for name, path in packs.built_in().items():
        assert all(set(words.split()) <= set(outline_of(path)[key].split()) for key, words in released[name].items())
