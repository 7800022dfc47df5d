"""`matrix accept`: a team reviews its gaps once, and the gate then stops only at new ones."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from matrix.language.errors import LoadError
from matrix.results import gaps
from tests.support import ROOT, reply

ROWS = """
targets: {site: {url: "${{ env.URL }}", openapi: api.yaml, headers: {Authorization: "Bearer ${{ secrets.token }}"}}}
profiles: {local: {}, other: {}}
tests:
  - {id: S1, http: {target: site, path: /store}, denied: [anonymous]}
  - {id: S2, http: {target: site, path: "/gone/${{ run.id }}/${{ fresh }}/77"}, expect: {status: 404}}
  - {id: S3, http: {target: dead}, expect: {unreachable: true}}
  - {id: S4, profiles: [other], http: {target: site, path: /away}, expect: {status: 404}}
"""


@pytest.mark.heavy
def test_accepted_gaps_stop_no_proof_and_a_new_one_does(project):
    project.declare(ROWS.replace("profiles: [other], ", "").replace("/away}, expect: {status: 404}", "/ok}"))
    project.write("api.yaml", "paths: {/store: {get: {}}, /old: {get: {}}}")
    project.matrix("keygen", "k")
    stopped = project.matrix("prove")
    assert stopped.code == 3 and "`matrix accept`" in stopped.text and "1 of 2 operations tested" in stopped.text
    assert "3 added, 0 dropped" in project.matrix("accept").stdout
    assert (project.path / "matrix.accepted").read_text() == (
        ROOT / "tests/formats/accepted-1/matrix.accepted"
    ).read_text()
    proven = project.matrix("prove", "--key", "k.key", "--out", "out")
    assert proven.code == 0 and all(caveat["accepted"] for caveat in proven.results["caveats"])
    assert "1 of 2 operations tested, 3 gaps accepted" in (proven.folder / "report.md").read_text()[:300]
    assert "matrix.accepted" in [file["name"] for file in proven.results["run"]["files"]]
    assert "1 of 2 operations tested, 3 gaps accepted" in project.matrix("verify", "out", "--key", "k.pub").stdout
    assert project.matrix("verify", "out", "--key", "k.pub", "--strict").code == 1
    project.write("api.yaml", "paths: {/store: {get: {}}, /new: {get: {}}}")
    grown = project.matrix("prove", "--out", "out")
    assert grown.code == 3 and [one["subject"] for one in grown.results["caveats"] if "accepted" not in one] == [
        "GET /new of site"
    ]
    told = project.matrix("accept", "out").stdout
    assert (
        'added    {kind: untested, subject: "GET /new of site"}' in told
        and 'dropped  {kind: untested, subject: "GET /old' in told
    )


@pytest.mark.heavy
def test_only_a_whole_run_with_nothing_red_is_accepted_and_only_for_its_profile(project, server):
    project.declare(ROWS)
    project.write("api.yaml", "paths: {/store: {get: {}}}")
    project.matrix("run", "S2")
    assert "took 1 of the matrix's 4 rows" in project.matrix("accept").stderr
    server.routes["/away"] = [reply(status=500), reply(status=404)]
    project.matrix("run", "--profile", "other")
    refused = project.matrix("accept")
    assert refused.code == 2 and "S4" in refused.stderr and not (project.path / "matrix.accepted").exists()
    project.matrix("run", "--profile", "other")
    project.matrix("accept")
    assert not any("accepted" in one for one in project.matrix("run", "--out", "out").results["caveats"])
    project.matrix("accept", "out")
    kept = gaps.parse((project.path / "matrix.accepted").read_text(), "it")
    assert {name: [gap["row"] for gap in found] for name, found in kept.items()} == {
        "local": ["S2", "S3"],
        "other": ["S2", "S3", "S4"],
    }


def test_a_row_that_did_not_run_keeps_its_gaps():
    before = [{"kind": "blind", "row": name, "subject": "x"} for name in ("passed", "skipped", "removed")]
    tests = [{"id": "passed", "verdict": "pass"}, {"id": "skipped", "verdict": "skipped"}]
    kept, added, dropped = gaps.reviewed(before, {"run": {"targets": {"local": {}}}, "tests": tests, "caveats": []})
    assert ([gap["row"] for gap in kept], added, len(dropped)) == (["skipped"], [], 2)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "it:1: this is no file of accepted gaps"),
        ("version: 2\nprofiles: {}", "it:1: this matrix reads version 1, and not 2; upgrade"),
        ("profiles: {}", "it:1: file of accepted gaps needs `version`"),
        ("version: 1\nprofiles:\n  a:\n    - {kind: log, subject: x}", "it:4: `kind`"),
        ("version: 1\nprofiles:\n  a:\n    - {kind: open, subjet: x}", "it:4: unknown key `subjet`"),
        ("version: 1\nprofiles:\n  a:\n    - blind S1", "it:4: `a` must be a mapping"),
        ("version: 1\nprofiles:\n<<<<<<< HEAD\n  a: []\n=======\n", "it:"),
        ('version: 1\nprofiles:\n  a:\n    - {kind: open, subject: "GET /a', "it:4"),
    ],
)
def test_a_damaged_file_is_refused_with_its_line(text, words):
    with pytest.raises(LoadError) as refusal:
        gaps.parse(text, "it")
    assert words in str(refusal.value)


WORDS = st.text(st.characters(exclude_categories=["Cs"]), min_size=1).filter(str.strip)


@given(WORDS, st.sampled_from([None, "1.10", "S1/2", "null"]), st.one_of(WORDS, st.just("${{ env.HOME }}")))
def test_any_gap_comes_back_from_its_one_line(profile, row, subject):
    accepted = {profile: [{"kind": "open", "row": row, "subject": subject}]}
    assert gaps.parse(text := gaps.render(accepted), "it") == accepted and len(text.splitlines()) == 5
