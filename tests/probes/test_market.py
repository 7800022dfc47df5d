"""Rows that only say what should work, against a FastAPI application with a database and bugs to switch on."""

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.heavy


def run(project, *arguments):
    return project.matrix("run", "-f", ROOT / "tests/probes/market.yaml", "--out", "out", *arguments)


def test_an_awkward_application_raises_no_false_alarm(project):
    outcome = run(project)
    assert set(outcome.verdicts.values()) == {"pass"}, outcome.text
    assert not [caveat for caveat in outcome.results["caveats"] if caveat["kind"] != "untested"]
    rows, report = outcome.rows, (outcome.folder / "report.md").read_text()
    assert rows["guess"]["started_ms"] == max(row["started_ms"] for row in rows.values())
    evidence = rows["sweep"]["steps"][-1]["evidence"]
    assert "GET /years/{year}" in evidence["not filled in"] and evidence["left out"] == "GET /logout"
    assert [attack["attack"] for attack in rows["delete"]["attacks"]] == ["bypass", "swap"]
    assert "owasp:API7" in rows["away"]["tags"] and "owasp:API7" not in rows["create"]["tags"]
    assert "| POST /items |" in report and "extra_fields (" in report and len(rows["create"]["steps"]) == 4


@pytest.mark.parametrize(
    "found",
    [
        {
            "page_two": ("sweep", "private data of alice reached bob in page 2 of GET /feed"),
            "sets_price": ("create", "`price` can be set"),
            "sql": ("search", "`title` is run as SQL"),
            "operator": ("find", "`$eq`"),
            "sql_number": ("star", "is run as SQL after a number"),
            "template": ("greet", "is run as a template"),
            "file": ("file", "reached /etc/shells"),
            "fetches": ("away", "http://localhost:"),
            "forwarded": ("takings", "bob got round the refusal with forwarding headers"),
            "reusable": ("redeem", "took effect again"),
            "tells_names": ("guess", "tells who has an account"),
            "stays_signed_in": ("session", "signed_out got through"),
        },
        {
            "header": ("sweep", "response headers of GET /items/"),
            "sets_featured": ("create", "`featured` can be set"),
            "db_error": ("search", "a database's error shows"),
            "override": ("delete", "by POST with X-HTTP-Method-Override"),
            "shell": ("greet", "is run as a shell command"),
            "racy": ("redeem", "copies sent at once"),
            "no_lockout": ("guess", "after 6 wrong ones"),
            "weak_key": ("session", "its key is a common word"),
        },
        {"open_stats": ("sweep", "anonymous was answered 200 by GET /stats"), "markup": ("greet", "unescaped in HTML")},
    ],
    ids=["some", "others", "the-rest"],
)
def test_each_planted_bug_fails_its_row(project, found):
    outcome = run(project, *(row for row, _ in found.values()), "--var", f"bugs={','.join(found)}")
    assert set(outcome.verdicts.values()) == {"fail"}, outcome.text
    for row, words in found.values():
        assert words in outcome.rows[row]["reason"]
        assert any(step.get("reproduce", "").startswith("curl") for step in outcome.rows[row]["steps"])
