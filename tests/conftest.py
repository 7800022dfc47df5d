import os
import shutil
import socket

import pytest
from hypothesis import HealthCheck, settings

from tests.support import ROOT, SHARED, Project, Server

# Seeded and quick by default. FUZZ=20000 searches at random, with that many examples for each property.
FUZZ = int(os.environ.get("FUZZ", 0))
settings.register_profile(
    "matrix",
    max_examples=FUZZ or 100,
    derandomize=not FUZZ,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("matrix")


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def project(tmp_path, server):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        yield Project(tmp_path, server, f"http://127.0.0.1:{refusing.getsockname()[1]}")


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("../shared is not here")
    return SHARED


@pytest.fixture(scope="session")
def program():
    """The path of a program that others wrote. Without it the test skips, or fails if REQUIRE_COUNTERPARTS is set."""
    tools = ROOT / ".tools"
    path = os.pathsep.join(
        [
            str(tools / "node_modules/.bin"),
            str(tools / "conda/bin"),
            os.environ["PATH"],
            "/usr/sbin",
            str(tools / "gitea/bin"),
            str(tools / "suites/node_modules/.bin"),
            str(tools / "suites/venv/bin"),
        ]
    )

    def find(name):
        if found := shutil.which(name, path=path):
            return found
        stop = pytest.fail if os.environ.get("REQUIRE_COUNTERPARTS") else pytest.skip
        return stop(f"{name} is not installed (.ci/install-counterparts installs it)")

    return find
