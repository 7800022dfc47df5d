import json

import pytest

from matrix.cli import COMMANDS


def test_init_passes_and_is_sound(project):
    assert project.matrix("init").code == 0
    assert project.matrix("validate").stdout == "matrix.yaml is valid: 3 rows, 1 profile\n"
    assert project.matrix("run").code == 0
    assert json.loads((project.path / "reports/latest/results.json").read_text())["verdict"] == "pass"
    assert project.matrix("init").code == 2


@pytest.mark.heavy
def test_every_command_has_help(project):
    assert all(f"usage: matrix {name}" in project.matrix(name, "--help").stdout for name in COMMANDS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rnu", "did you mean `run`"),
        ("run -f gone.yaml", "gone.yaml: cannot be read"),
        ("run --profile prod", "no profile `prod`"),
        ("run --var x", "NAME=VALUE"),
        ("run --env-file gone", "gone: cannot be read"),
        ("run --out rows.yaml", "cannot be used as the run folder"),
        ("run -j 0", "whole number"),
        ("run --shard 3/2", "K/N"),
        ("run rows.yaml", "the shell probably expanded a glob"),
        ("keygen no/such/folder", "No such file"),
    ],
)
@pytest.mark.heavy
def test_a_wrong_call_is_exit_2_and_runs_nothing(project, arguments, message):
    project.declare("tests: [{id: A, shell: touch ran}]")
    outcome = project.matrix(*arguments.split())
    assert outcome.code == 2 and message in outcome.stderr and not (project.path / "ran").exists()


def test_the_run_folder_is_written_when_nobody_reads_the_output(project):
    project.declare("tests: [{id: A, each: {n: [1, 2]}, shell: sleep .2}]")
    outcome = project.call("bash", "-o", "pipefail", "-c", "matrix run --out out | true")
    assert outcome.code == 0 and outcome.results["verdict"] == "pass"


def test_validate_checks_every_profile(project):
    project.declare("profiles: {a: {vars: {x: 1}}, b: {}}\ntests: [{id: A, shell: [echo, '${{ vars.x }}']}]")
    assert project.matrix("validate").stderr == "rows.yaml:2: there is no var `x` (under the profile b)\n"


def test_accents_reach_a_command_under_an_ascii_locale(project):
    project.write("names.env", "NAME=Zoë")
    rows = """tests: [{id: pass-one, shell: 'echo "$NAME да"', expect: {stdout: Zoë да}}]"""
    outcome = project.run(rows, "--env-file", "names.env", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert outcome.code == 0
