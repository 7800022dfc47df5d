"""What users have stored opens in every release. The files under tests/formats never change."""

import pytest

from matrix.results.report import FORMATS
from tests.support import ROOT

MATRIX, RUN = ROOT / "tests/formats/matrix-1/matrix.yaml", ROOT / "tests/formats/results-1"


def test_a_matrix_file_of_format_1_runs_as_it_did(project):
    outcome = project.matrix("prove", "-f", MATRIX, "--allow-waivers", "--out", "out")
    assert outcome.code == 3 and "strict" in outcome.text  # it has caveats, and is told how to let them through
    assert project.matrix("diff", RUN, "out").stdout == "No row differs.\n"


@pytest.mark.parametrize("name", FORMATS)
def test_a_run_folder_of_format_1_renders(project, name):
    assert "V2" in project.matrix("report", RUN, "--format", name).stdout


def test_a_journal_of_format_1_renders(project):
    assert "4 passed, 1 waived" in project.matrix("report", RUN / "journal.jsonl").stdout


def test_a_proof_of_format_1_verifies(project):
    policy = ("--artifact", MATRIX, "--profile", "local", "--report", RUN / "report.md")
    assert project.matrix("verify", RUN, "--key", RUN / "signer.pub", "--signature-only", *policy).code == 0


LATER = ROOT / "tests/formats/results-1-caveats"


@pytest.mark.parametrize("source", [LATER, LATER / "journal.jsonl"])
def test_caveats_a_rate_a_grid_and_a_sign_off_render(project, source):
    for name in ("markdown", "html"):
        text = project.matrix("report", source, "--format", name).stdout
        assert all(part in text for part in ("never seen to change", "39.8%", "anonymous", "signed off by finance"))


def test_a_proof_with_caveats_verifies_unless_strict(project):
    verify = ("verify", LATER, "--key", LATER / "signer.pub", "--signature-only")
    assert project.matrix(*verify, "--require", "V2").code == 0
    assert project.matrix(*verify, "--strict").code == 1
    assert "artifact shop" in project.matrix(*verify[:-1]).stderr


def test_a_stored_sign_off_still_passes_its_row(project):
    project.declare(f"""
        tests: [{{id: V2, manual: {{ask: The invoice looks right, signers: {{finance: {LATER / "finance.pub"}}}}}}}]
    """)
    build = "shop@sha256:36fa3a0b8a8879545a8a6253c3b64dc0e09c60c82bb704a4e191ba001727060e"
    outcome = project.matrix("run", "--artifact", build, "--sign-off", LATER / "sign-off.json", "--out", "out")
    assert outcome.verdicts == {"V2": "pass"}, outcome.text
