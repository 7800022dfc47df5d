import pytest

from tests.support import ROOT

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize("option", ["-h", "-hh", "-hj2", "--help"])
def test_asking_for_help_lets_no_deploy_go_on(project, option):
    outcome = project.call(ROOT / "checks/release-gate.sh", option)
    assert outcome.code == 2 and "may go on" not in outcome.text


@pytest.mark.parametrize(
    ("policy", "code"),
    [(["--require", "H1"], 0), (["--require", "S1"], 1), (["--commit", "0" * 40], 1), (["--strict"], 1)],
)
def test_the_deployers_policy_is_passed_on(project, policy, code):
    project.declare("""
        proof: {strict: false}
        witnesses: {still: {shell: echo same}}
        tests: [{id: H1, shell: "true", expect: {unchanged: [still]}}]
    """)
    project.matrix("keygen", "gate")
    gate = (ROOT / "checks/release-gate.sh", "-f", "matrix.yaml", "--key", "gate.key", "--out", "out", *policy)
    outcome = project.call(*gate, MATRIX_PUBLIC_KEY="gate.pub")
    assert bool(outcome.code) == bool(code) and ("may go on" in outcome.stdout) == (code == 0), outcome.text


@pytest.mark.parametrize("name", ["MATRIX_SIGNING_KEY", "MATRIX_PUBLIC_KEY"])
def test_an_empty_key_stops_the_gate(project, name):
    project.declare("tests: [{id: H1, shell: 'true'}]")
    outcome = project.call(ROOT / "checks/release-gate.sh", "-f", "matrix.yaml", "--out", "out", **{name: ""})
    assert outcome.code == 2 and f"{name} is set but empty" in outcome.stderr
