import json
import os
import shutil
import socket
import subprocess
import sys
import urllib.request

import pytest

from tests.support import ROOT, reply, wait_for

PLAN = {f"{level}{n}" for level, last in (("H", 10), ("V", 10), ("S", 12)) for n in range(1, last + 1)}


def answers(url):
    try:
        request = urllib.request.Request(url, headers={"Authorization": "Bearer internal-0123456789"})
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read()
    except OSError:
        return b""


@pytest.fixture
def deployed(project):
    """A second copy of the workspace, which no matrix started."""
    env = {"INTERNAL_TOKEN": "internal-0123456789", "USER_TOKEN": "user-0123456789", "PAIRING_CODE": "pair-0123456789"}
    probes = {
        name: socket.create_server(("127.0.0.1", 0)) for name in ("HUB", "ASSISTANT", "LAUNCHER", "OPS", "ENGINE")
    }
    urls = {f"{name}_URL": f"http://127.0.0.1:{probe.getsockname()[1]}" for name, probe in probes.items()}
    for probe in probes.values():
        probe.close()
    project.env |= {f"DEPLOY_{name}": value for name, value in (env | urls).items()}
    command = [sys.executable, "-m", "workspace", "all"]
    with subprocess.Popen(
        command, cwd=ROOT / "infra", env=os.environ | env | urls, stdout=subprocess.DEVNULL
    ) as process:
        try:
            wait_for(lambda: all(answers(f"{url}/healthz") for url in urls.values()))
            wait_for(lambda: b"true" in answers(f"{urls['HUB_URL']}/workers"))
            yield project
        finally:
            process.terminate()


@pytest.mark.heavy
def test_the_gate_and_every_row_against_a_deployed_copy(deployed):
    deployed.matrix("keygen", "gate")
    copy = deployed.path / "copy"  # outside git, where local edits are no caveat
    for name in ("checks", "infra", "matrix", "scenarios"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "matrix.yaml", copy)
    gate = (copy / "checks/release-gate.sh", "--profile", "deploy-host", "--key", "gate.key", "--out", "out")
    outcome = deployed.call(*gate, "--artifact", copy / "infra/workspace/hub", MATRIX_PUBLIC_KEY="gate.pub")
    assert outcome.code == 0 and "VERIFIED" in outcome.stdout, outcome.text
    assert outcome.results["run"]["targets"]["deploy-host"]["hub"] == deployed.env["DEPLOY_HUB_URL"]
    outcome = deployed.matrix("run", "-f", ROOT / "matrix.yaml", "V", "S", "--profile", "deploy-host", "--out", "out")
    assert outcome.code == 0 and len(outcome.rows) == 22, outcome.text


def test_the_gate_blocks_a_red_proof(project):
    outcome = project.call(ROOT / "checks/release-gate.sh", "--var", "faults=stale_build", "--out", "out")
    assert outcome.code == 1 and "Deploy blocked" in outcome.stderr and "may go on" not in outcome.stdout


@pytest.mark.heavy
def test_a_fault_gives_a_red_report_and_a_blocked_deploy(project):
    outcome = project.matrix("demo", "--fault", "rejects_after_write", "--out", "out")
    assert outcome.code == 1 and {name for name, verdict in outcome.verdicts.items() if verdict == "fail"} == {
        "S1",
        "S2",
    }
    assert (
        "it answered 401, as expected, but witness `cards` changed" in outcome.stdout
        and "Deploy blocked" in outcome.stdout
    )


def test_every_row_has_a_mutant_and_every_fault_is_one(project):
    from matrix.plan.load import Matrix
    from matrix.probes.attacks import ATTACKS

    plan = Matrix(ROOT / "matrix.yaml", ATTACKS).plan()
    caught = {name.partition("/")[0] for mutant in plan.mutants.values() for name in mutant["caught_by"]}
    assert caught == {name.partition("/")[0] for name in plan.rows} > PLAN
    listing = "import json, workspace.faults as f; print(json.dumps(list(f.FAULTS)))"
    faults = json.loads(project.call(sys.executable, "-c", listing, PYTHONPATH=str(ROOT / "infra")).stdout)
    assert sorted(faults) == sorted(plan.mutants)


def test_the_planner_can_be_a_model(project):
    call = {"function": {"name": "ops-card-list_recent", "arguments": '{"project": "sandbox"}'}}
    project.server.routes["/chat/completions"] = reply({"choices": [{"message": {"tool_calls": [call]}}]})
    outcome = project.matrix("run", "-f", ROOT / "matrix.yaml", "V3", "--out", "out", PLANNER_URL=project.server.url)
    assert outcome.verdicts == {"V3": "pass"} and "опсе" in project.server.requests[0].json["messages"][-1]["content"]
