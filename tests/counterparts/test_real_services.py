"""The examples on Gitea and Django, and imports of what those two services really say."""

import contextlib
import json
import shutil
import sqlite3

import pytest

from tests.counterparts.real_services import ADMIN_PASSWORD, gitea_running, notes_running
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


def proven_without_a_caveat(project, path, excused=(), **env):
    lines = path.read_text().splitlines()
    assert len(lines) < 100 and max(map(len, lines)) <= 120
    # A copy outside git, where a developer's edits are no caveat.
    copy = shutil.copytree(path.parent, project.path / "example", ignore=shutil.ignore_patterns("reports")) / path.name
    assert "warning" not in project.matrix("validate", "-f", copy, **env).text
    proof = project.matrix("prove", "-f", copy, "--out", "out", **env)
    assert proof.code == 0 and set(proof.verdicts.values()) == {"pass"}, proof.text
    assert {caveat["kind"] for caveat in proof.results["caveats"]} == set(excused)


def test_the_gitea_example_leaves_nothing_behind_pass_or_fail(project, gitea):
    def contents():
        with contextlib.closing(sqlite3.connect(gitea.home / "data/gitea.db")) as store:
            return [
                store.execute(f"select id from {name}").fetchall() for name in ("user", "access_token", "repository")
            ]

    env, before = {"GITEA_URL": gitea.url, "GITEA_ADMIN": "root", "GITEA_PASSWORD": ADMIN_PASSWORD}, contents()
    proven_without_a_caveat(project, GITEA, ["untested"], **env)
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


@contextlib.contextmanager
def recording(program, path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=flags)
        context = browser.new_context(record_har_path=path)
        yield context.new_page()
        context.close()
        browser.close()


def imported_without_its_credentials(project, password, *options):
    imported = project.matrix("import", "clicks.har", "-o", "matrix.yaml", *options)
    assert imported.code == 0, imported.text
    entries = json.loads((project.path / "clicks.har").read_text())["log"]["entries"]
    cookies = {one["value"] for entry in entries for one in entry["response"]["cookies"] if len(one["value"]) > 15}
    written = (project.path / "matrix.yaml").read_text() + imported.text
    assert cookies and not any(traces_of(secret, written) for secret in (password, *cookies))


def test_a_recording_of_the_django_example_catches_its_ownership_bug(project, program, database):
    import psycopg
    from django.contrib.auth.hashers import PBKDF2PasswordHasher

    passwords = {"OWNER_PASSWORD": "alice-Pw+9f2=Zp", "OTHER_PASSWORD": "bob-Pw+41wYd"}
    env = passwords | {"OWNER_NAME": "alice", "OTHER_NAME": "bob"}
    with notes_running(database) as url:
        with psycopg.connect(database) as connection:
            for name, password in zip(("alice", "bob"), passwords.values(), strict=True):
                connection.execute(
                    "insert into auth_user values (default, %s, null, false, %s, '', '', '', false, true, now())",
                    [PBKDF2PasswordHasher().encode(password, "salt" * 6, iterations=1), name],
                )
        with recording(program, project.path / "clicks.har") as page:
            page.goto(f"{url}/notes/")
            page.fill("[name=username]", "alice")
            page.fill("[name=password]", env["OWNER_PASSWORD"])
            page.click("text=Sign in >> visible=true")
            page.fill("[name=text]", "${{ env.HOME }} $(touch ran)")
            for button, then in (("Add", "/notes/1/"), ("Delete", "/notes/"), ("Sign out", "/login/")):
                page.click(f"button:text('{button}')")
                page.wait_for_url(url + then)
        imported_without_its_credentials(project, env["OWNER_PASSWORD"])
        sound = project.matrix("run", "--out", "out", "--profile", "sandbox", **env)
        assert sound.code == 0 and "probes: swap" in sound.text, sound.text
        assert ["no witness" in caveat["text"] for caveat in sound.results["caveats"]] == [True], sound.text
    with notes_running(database, "any_owner") as url:
        buggy = project.matrix("run", "--out", "out", "--profile", "sandbox", "--var", f"app_url={url}", **env)
    failed = {row["title"]: row["reason"] for row in buggy.rows.values() if row["verdict"] == "fail"}
    assert buggy.code == 1 and "other got through" in failed["GET /notes/{note_id}/"], buggy.text
    with psycopg.connect(database) as connection:
        assert not connection.execute("select * from django_session").fetchall()


def test_a_recording_of_gitea_runs(project, program, gitea):
    env = {
        "OWNER_NAME": "carol",
        "OWNER_PASSWORD": "carol-Pw+9f2=Zp",
        "OTHER_NAME": "dan",
        "OTHER_PASSWORD": "dan-Pw+41wYd",
    }
    gitea.account("carol", env["OWNER_PASSWORD"])
    gitea.account("dan", env["OTHER_PASSWORD"])
    with recording(program, project.path / "clicks.har") as page:
        page.goto(f"{gitea.url}/user/login")
        page.fill("#user_name", "carol")
        page.fill("#password", env["OWNER_PASSWORD"])
        page.press("#password", "Enter")
        page.wait_for_url(f"{gitea.url}/")
        page.goto(f"{gitea.url}/repo/create")
        page.fill("#repo_name", "diary")
        page.check("[name=private]", force=True)
        page.press("#repo_name", "Enter")
        page.wait_for_url(f"{gitea.url}/carol/diary")
        page.goto(f"{gitea.url}/carol/diary/issues/new")
        page.fill("#issue_title", "Buy tea")
        page.click("button:has-text('Create Issue')")
        page.wait_for_url(f"{gitea.url}/carol/diary/issues/1")
    gitea.api.delete("/repos/carol/diary").raise_for_status()
    imported_without_its_credentials(
        project, env["OWNER_PASSWORD"], "--public", "GET /", "--public", "/-/fetch-redirect"
    )
    outcome = project.matrix("run", "--out", "out", "--profile", "sandbox", **env)
    assert outcome.code == 0, outcome.text
    issue = next(row for row in outcome.rows.values() if row["title"] == "GET /carol/diary/issues/{issue_id}")
    assert {one["user"]: one["status"] for one in issue["requests"]}.items() >= {"other": 404, "owner": 200}.items()


def test_giteas_description_and_a_token_give_rows_that_invent_nothing(project, gitea):
    login = "erin", "erin-Pw+9f2=Zp"
    gitea.account(*login)
    token = gitea.api.post("/users/erin/tokens", auth=login, json={"name": "t", "scopes": ["all"]}).json()["sha1"]
    gitea.api.post("/user/repos", auth=login, json={"name": "plans", "private": True, "auto_init": True})
    project.write("gitea.json", gitea.api.get(f"{gitea.url}/swagger.v1.json").content)
    options = [
        "--url",
        gitea.url,
        "--credential",
        "bearer=GITEA_TOKEN",
        "--value",
        "owner=erin",
        "--value",
        "repo=plans",
    ]
    imported = project.matrix("import", "gitea.json", "-o", "matrix.yaml", *options)
    assert imported.code == 0, imported.text
    validated = project.matrix("validate")
    assert validated.code == 0 and "warning" not in validated.text, validated.text
    outcome = project.matrix("run", "--out", "out", GITEA_TOKEN=token)
    described = json.loads((project.path / "gitea.json").read_text())["paths"]
    real = {"/api/v1" + path.replace("{owner}", "erin").replace("{repo}", "plans") for path in described}
    sent = {request["path"] for row in outcome.rows.values() for request in row.get("requests", ())}
    assert len(sent) > 100 and sent <= real and "error" not in outcome.verdicts.values()
    # What this new repository and server really do not have:
    absent = (
        "/nodeinfo",
        "/releases/latest",
        "/wiki/pages",
        "/signing-key.gpg",
        "/signing-key.pub",
        "/starred/erin/plans",
    )
    own = [one for row in outcome.rows.values() for one in row.get("requests", ()) if "user" not in one]
    assert all(one["path"].endswith(absent) for one in own if one["status"] in (400, 404, 422))
    assert outcome.verdicts["repoGet"] == "pass" and "anonymous got through" in outcome.rows["getVersion"]["reason"]


@pytest.mark.parametrize("bug", ["", "debug"])
def test_the_web_pack_tells_a_sound_django_from_one_in_debug_mode(project, database, bug):
    rows = """
        targets: {site: {url: "${{ env.SITE }}"}}
        tests: [{id: W, abuse: web@1, with: {target: site, path: /login/}}]
    """
    with notes_running(database, bug) as url:
        verdicts = project.run(rows, SITE=url).verdicts
    red = {row: verdict for row, verdict in verdicts.items() if verdict not in ("pass", "skipped")}
    assert len(verdicts) > 10 and red == (
        {"W/trace-missing-route": "fail", "W/trace-bad-encoding": "fail"} if bug else {}
    )


def test_giteas_description_and_the_examples_users_give_rows_that_run(project, gitea):
    users = GITEA.read_text().partition("\ndefaults:")[0]
    env = {"GITEA_URL": gitea.url, "GITEA_ADMIN": "root", "GITEA_PASSWORD": ADMIN_PASSWORD}
    project.write("gitea.json", gitea.api.get(f"{gitea.url}/swagger.v1.json").content)
    project.write("matrix.yaml", users.encode())
    project.matrix("import", "gitea.json", "--add-to", "matrix.yaml")
    swapped = project.matrix("run", "issueGetLabel", "--out", "out", **env)
    assert swapped.verdicts["issueGetLabel"] == "pass" and "probes: swap" in swapped.text, swapped.text

    project.write("matrix.yaml", users.replace("disposable: true", "disposable: false").encode())  # twins take minutes
    imported = project.matrix("import", "gitea.json", "--add-to", "matrix.yaml")
    assert imported.code == 0, imported.text
    verdicts = project.matrix("run", "--out", "out", **env).verdicts
    print(imported.text.partition("\n")[0], list(verdicts.values()).count("pass"), "pass")  # for the manual
    assert sum(verdict == "pass" for verdict in verdicts.values()) > 0.4 * len(verdicts)
    assert {verdicts[name] for name in ("repoGet", "issueGetComment", "issueDelete", "repoDelete", "orgDelete")} == {
        "pass"
    }
