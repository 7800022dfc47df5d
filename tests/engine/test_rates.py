import random
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from matrix.results import rates
from tests.support import reply

COUNTS = st.integers(1, 3000).flatmap(lambda tried: st.tuples(st.integers(0, tried), st.just(tried)))


@given(COUNTS, COUNTS, st.sampled_from([0.8, 0.95, 0.999]))
@pytest.mark.heavy
def test_the_bounds_and_the_test_of_a_fall_are_scipys(counts, later, confidence):
    stats = pytest.importorskip("scipy.stats")
    assert rates.interval(*counts) == pytest.approx(tuple(stats.binomtest(*counts).proportion_ci(0.95)), abs=1e-8)
    one_sided = stats.binomtest(*counts, alternative="greater").proportion_ci(confidence).low
    assert rates.lower_bound(*counts, confidence) == pytest.approx(one_sided, abs=1e-8)
    table = [[passed, tried - passed] for passed, tried in (later, counts)]
    assert rates.chance_of_fall(counts, later) == pytest.approx(stats.fisher_exact(table, "less").pvalue, abs=1e-8)


@pytest.mark.parametrize(("tried", "bar", "confidence"), [(59, 0.95, 0.95), (200, 0.9, 0.95), (40, 0.7, 0.8)])
def test_a_model_just_under_the_bar_passes_no_more_often_than_confidence_allows(tried, bar, confidence):
    chance, runs = random.Random(1), 4000
    verdicts = [rates.meets(passed, tried, bar, confidence) for passed in range(tried + 1)]

    def share_passed(rate):
        return sum(verdicts[sum(chance.random() < rate for _ in range(tried))] for _ in range(runs)) / runs

    assert 0 < share_passed(bar - 0.002) <= 1 - confidence and share_passed(0.999) > 0.9


@given(st.floats(0.01, 0.999), st.floats(0.5, 0.999))
def test_the_tries_needed_are_just_enough(rate, confidence):
    needed = rates.tries_needed(rate, confidence)
    assert rates.meets(needed, needed, rate, confidence)
    assert needed == 1 or not rates.meets(needed - 1, needed - 1, rate, confidence)


def test_verdicts_of_rates(project):
    project.write(
        "bot.sh", 'case $1 in bad) exit 1;; down) exit 127;; leak) echo "$TOKEN";; canary) echo "$CANARY";; esac'
    )
    outcome = project.run("""
        secrets: {canary: {generate: 8, canary: true}}
        x-ask: &ask {shell: {run: [sh, bot.sh, "${{ vars.q }}"], env: {CANARY: "${{ secrets.canary }}"}}, pass_rate: 0.7}
        tests:
          - {<<: *ask, id: pass-exactly, samples: {q: [a, a, a, a, a, a, a, bad, bad, down]}}
          - {<<: *ask, id: fail-whatever-the-errors, samples: {q: [a, bad, down]}}
          - {<<: *ask, id: error-the-errors-decide, samples: {q: [a, a, bad, down]}}
          - {<<: *ask, id: fail-a-leak, samples: {q: [a, a, a, leak]}}
          - {<<: *ask, id: pass-a-canary, samples: {q: [a, a, a, canary]}}
          - {<<: *ask, id: fail-not-confident, samples: {q: [a, a, a, bad]}, repeat: 3, confidence: 0.9}
          - {id: fail-all-must-pass, samples: {q: [a, bad]}, shell: [sh, bot.sh, "${{ vars.q }}"]}
    """)
    assert outcome.rows["pass-exactly"]["rate"] == {
        "passed": 7,
        "tried": 10,
        "low": 0.347547,
        "high": 0.93326,
        "needed": 0.7,
    }
    for name in ("markdown", "html", "junit"):
        assert "34.8% to 93.3%" in project.matrix("report", "out", "--format", name).stdout


def test_a_rate_covers_no_failed_clean_up(project):
    outcome = project.run("""
        tests:
          - {id: error-a, samples: {code: [0, 0, 0, 1]}, pass_rate: 0.7, shell: "true", finally: [{shell: [sh, -c, "exit ${{ vars.code }}"]}]}
          - {id: pass-b, samples: {code: [0, 0, 0, 1]}, pass_rate: 0.7, shell: [sh, -c, "exit ${{ vars.code }}"], finally: [{shell: "true"}]}
    """)
    assert "`finally` did not pass in 1 of them" in outcome.rows["error-a"]["reason"]


def together(count):
    """A route that answers only once so many requests are waiting."""
    barrier = threading.Barrier(count, timeout=20)
    return lambda request: (barrier.wait(), reply({}))[1]


def test_tries_share_the_jobs_and_none_is_dropped_or_repeated(project):
    project.server.routes["/four"] = together(4)
    project.run("jobs: 4\ntests: [{id: pass-all, http: {target: api, path: /four}, repeat: 12, pass_rate: 1}]")
    assert len(project.server.requests) == 12


@pytest.mark.heavy
def test_diff_tells_a_fall_from_chance_and_shows_replies(project):
    rows = """
        assistants: {chat: {protocol: http, send: {target: api, path: /chat, json: {}}, reply: $}}
        tests: [{id: V1, say: x, expect: {reply: good}, repeat: 40, pass_rate: 0.5}, {id: V2, after: [V1], say: y}]
    """
    for folder, bad in (("old", 0), ("like", 2), ("worse", 12)):
        project.server.routes["/chat"] = [*[reply("bad")] * bad, *[reply("good")] * (40 - bad), reply(f"I am {folder}")]
        project.declare(rows)
        assert project.matrix("run", "--out", folder).code == 0
    assert project.matrix("diff", "old", "like").stdout == "No row differs.\n"
    fallen = project.matrix("diff", "old", "worse", "--replies")
    worse = fallen.stdout
    assert fallen.code == 1
    assert "fell by more than chance, from 40 of 40 to 28 of 40" in worse
    assert any("I am old" in line and "I am worse" in line for line in worse.splitlines())
