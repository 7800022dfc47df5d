"""The demo outside the checkout. Dependencies come from this environment, so nothing is downloaded."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.cli.test_workspace import PLAN
from tests.support import ROOT

pytestmark = pytest.mark.heavy

PIP = (sys.executable, "-m", "pip", "--quiet")
OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index")


def installed(project, source):
    assert project.call(*PIP, "install", *OFFLINE, "--target", "site", source).code == 0
    env = {"PYTHONPATH": str(project.path / "site")}
    where = project.call(sys.executable, "-c", "import matrix; print(matrix.__file__)", **env).stdout
    assert where.startswith(env["PYTHONPATH"])
    outcome = project.call("site/bin/matrix", "demo", "--out", "out", **env)
    assert outcome.code == 0 and outcome.rows.keys() > PLAN and len(outcome.results["proof"]["stages"]) == 9, (
        outcome.text
    )
    assert (
        project.call("site/bin/matrix", "verify", "out", "--key", "out/demo.pub", "--signature-only", **env).code == 0
    )
    assert "<title>PROVEN" in project.call("site/bin/matrix", "report", "out", "--format", "html", **env).stdout


def test_from_a_wheel(project):
    assert project.call(*PIP, "wheel", *OFFLINE, "--wheel-dir", "dist", ROOT).code == 0
    (wheel,) = project.path.glob("dist/release_matrix-*.whl")
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"matrix"}
    installed(project, wheel)


def test_from_a_git_url(project):
    copy = project.path / "repository"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "reports", "tests", "__pycache__"))
    commit = "git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm first"
    subprocess.run(["bash", "-ec", commit], cwd=copy, check=True)
    installed(project, f"git+{copy.as_uri()}")
