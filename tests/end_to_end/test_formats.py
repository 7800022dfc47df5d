"""What users have stored opens in every release. The files under tests/formats never change."""

import pytest

from matrix.report import FORMATS
from tests.support import ROOT

MATRIX, RUN = ROOT / "tests/formats/matrix-1/matrix.yaml", ROOT / "tests/formats/results-1"


def test_a_matrix_file_of_format_1_runs_as_it_did(project):
    outcome = project.matrix("prove", "-f", MATRIX, "--allow-waivers", "--out", "out")
    assert outcome.code == 0
    assert project.matrix("diff", RUN, "out").stdout == "No row differs.\n"


@pytest.mark.parametrize("name", FORMATS)
def test_a_run_folder_of_format_1_renders(project, name):
    assert "V2" in project.matrix("report", RUN, "--format", name).stdout


def test_a_journal_of_format_1_renders(project):
    assert "4 passed, 1 waived" in project.matrix("report", RUN / "journal.jsonl").stdout


def test_a_proof_of_format_1_verifies(project):
    policy = ("--artifact", MATRIX, "--profile", "local", "--report", RUN / "report.md")
    assert project.matrix("verify", RUN / "proof.dsse.json", "--key", RUN / "signer.pub", *policy).code == 0
