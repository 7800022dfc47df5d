import pytest

from tests.support import ROOT


@pytest.mark.parametrize("option", ["-h", "-hh", "-hj2", "--help"])
def test_asking_for_help_lets_no_deploy_go_on(project, option):
    outcome = project.call(ROOT / "checks/release-gate.sh", option)
    assert outcome.code == 2 and "may go on" not in outcome.text
