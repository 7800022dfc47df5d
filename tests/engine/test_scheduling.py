import threading

import pytest

from tests.engine.test_rates import together
from tests.support import reply


def test_rows_and_tries_with_a_lock_never_overlap(project):
    project.run("""
        x-alone: &alone {lock: folder, shell: mkdir held; sleep 0.05; rmdir held}
        tests:
          - {<<: *alone, id: pass-rows, each: {n: [1, 2, 3]}}
          - {<<: *alone, id: pass-tries, repeat: 3, pass_rate: 1}
    """)


def test_settle_waits_for_a_late_write(project):
    def late(request):
        threading.Timer(0.05, project.server.store.append, ["late"]).start()
        return reply("", 401)

    project.server.routes["/late"] = late
    project.run("""
        witnesses: {patient: {http: {target: api, path: /store}, settle: 1s}}
        tests: [{id: fail-it-wrote, http: {target: api, path: /late}, expect: {status: 401, unchanged: [patient]}}]
    """)


def test_an_unset_optional_secret_holds_back_only_its_rows(project):
    outcome = project.run("""
        secrets:
          extra: {env: NOT_SET_ANYWHERE, optional: true}
          made_from_it: {shell: [echo, "${{ secrets.extra }}"], optional: true}
        users: {bob: {headers: {X-Key: "${{ secrets.extra }}"}}}
        tests:
          - {id: not_run-directly, shell: [echo, "${{ secrets.made_from_it }}"]}
          - {id: not_run-by-its-user, as: bob, http: {target: api, path: /ok}}
          - {id: pass-other, shell: "true"}
    """)
    assert outcome.code == 3


def test_watchers_overlap_and_a_change_fails_them_all_by_name(project):
    waiting = together(3)

    def writes(request):
        project.server.store.append("x")
        return waiting(request)

    def after_all_watch(request):
        waiting(request)
        return (writes if request.target.endswith("3") else waiting)(request)

    project.server.routes |= {"/three": waiting, "/one-writes": after_all_watch}
    outcome = project.run("""
        witnesses: {shared: {http: {target: api, path: /store}, overlap: true}}
        x-watch: &watch {each: {n: [1, 2, 3]}, expect: {unchanged: [shared]}}
        tests:
          - {<<: *watch, id: pass-quiet, http: {target: api, path: /three}}
          - {<<: *watch, id: fail-all, needs: [pass-quiet], http: {target: api, path: "/one-writes?${{ vars.n }}"}}
    """)
    assert outcome.rows["fail-all/1"]["reason"].endswith("watched it too: fail-all/2, fail-all/3")


def test_rows_overtake_a_waiting_watcher_but_not_a_waiting_writer(project):
    project.server.routes["/two"] = together(2)
    project.run("""
        tests:
          - {id: pass-first, http: {target: api, path: /two}}
          - {id: pass-watches, http: {target: api, path: /ok}, expect: {unchanged: [store]}}
          - {id: pass-overtakes, http: {target: api, path: /two}}
          - {id: pass-writes, http: {target: api, path: /store, body: x}, expect: {changed: [store]}}
          - {id: pass-counts-on-it, http: {target: api, path: /store}, expect: {json: {$: [x]}}}
    """)


@pytest.mark.heavy
def test_only_what_failed_runs_again(project):
    project.run("tests: [{id: a, shell: 'true'}, {id: b, shell: 'true'}, {id: c, needs: [b], shell: test -e mended}]")
    project.write("mended", "")
    assert project.matrix("run", "--failed", "out", "--out", "out").verdicts == {"b": "pass", "c": "pass"}
    again = project.matrix("run", "--failed", "out", "--out", "out")
    assert again.code == 2 and again.verdicts == {"b": "pass", "c": "pass"}
