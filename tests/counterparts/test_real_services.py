"""The examples on Gitea and Django, and imports of what those two services really say."""

import contextlib
import json
import sqlite3

import pytest

from tests.counterparts.real_services import ADMIN_PASSWORD, gitea_running
from tests.support import ROOT, traces_of

pytestmark = pytest.mark.heavy
GITEA, DJANGO = ROOT / "examples/gitea/matrix.yaml", ROOT / "examples/django/matrix.yaml"


@pytest.fixture(scope="module")
def gitea(program):
    with gitea_running(program("gitea")) as running:
        yield running


@pytest.fixture
def database(postgresql):
    import psycopg

    with psycopg.connect(postgresql, autocommit=True) as connection:
        connection.execute("create database notes")
        yield postgresql.removesuffix("postgres") + "notes"
        connection.execute("drop database notes with (force)")


def proven_without_a_caveat(project, path, **env):
    lines = path.read_text().splitlines()
    assert len(lines) < 80 and max(map(len, lines)) <= 120
    assert "warning" not in project.matrix("validate", "-f", path, **env).text
    proof = project.matrix("prove", "-f", path, "--out", "out", **env)
    caveats = [caveat for caveat in proof.results["caveats"] if caveat["kind"] != "checkout"]  # the developer's edits
    assert set(proof.verdicts.values()) == {"pass"} and not proof.results["run"]["problems"] and not caveats, proof.text
    assert proof.code == 0 or proof.results["caveats"]


def test_the_gitea_example_leaves_nothing_behind_pass_or_fail(project, gitea):
    def contents():
        with contextlib.closing(sqlite3.connect(gitea.home / "data/gitea.db")) as store:
            return [
                store.execute(f"select id from {name}").fetchall() for name in ("user", "access_token", "repository")
            ]

    env, before = {"GITEA_URL": gitea.url, "GITEA_ADMIN": "root", "GITEA_PASSWORD": ADMIN_PASSWORD}, contents()
    proven_without_a_caveat(project, GITEA, **env)
    assert contents() == before
    project.write("matrix.yaml", GITEA.read_text().replace("private: true", "private: false"))
    public = project.matrix("run", "--out", "out", "S2", **env)
    assert public.verdicts == {"S1": "pass", "S2": "fail"} and "got through" in public.rows["S2"]["reason"]
    assert contents() == before and not traces_of(ADMIN_PASSWORD, public.everything)


def test_the_django_example_leaves_nothing_behind_pass_or_fail(project, database):
    import psycopg

    def contents():
        with psycopg.connect(database) as connection:
            queries = ("username from auth_user", "* from notes_note", "* from django_session")
            return [connection.execute(f"select {query}").fetchall() for query in queries]

    proven_without_a_caveat(project, DJANGO, DATABASE_URL=database)
    assert contents() == [[("admin",)], [], []]
    buggy = project.matrix("run", "-f", DJANGO, "--out", "out", "--var", "bug=any_owner", DATABASE_URL=database)
    assert buggy.verdicts == {"S1": "pass", "S2": "fail", "S3": "fail", "S4": "pass"}
    assert contents() == [[("admin",)], [], []]


def test_the_audit_of_the_django_example_catches_each_bug(project, database):
    audit = project.matrix("audit", "-f", DJANGO, "--out", "out", DATABASE_URL=database)
    mutants = json.loads((audit.folder / "audit.json").read_text())["mutants"]
    assert audit.code == 0 and [mutant["caught"] for mutant in mutants] == [True] * 4, audit.text
