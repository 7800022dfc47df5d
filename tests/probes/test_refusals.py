import pytest

from tests.support import reply


@pytest.mark.heavy
def test_a_site_may_refuse_in_several_ways(project, server):
    def page(to_bob):
        answers = {"alice": reply("", 302, Location="/notes/1"), "bob": to_bob, None: reply("", 302, Location="/login")}
        return lambda request: answers[request.headers.get("x-user")]

    server.routes |= {"/hidden": page(reply("", 404)), "/open": page(reply("note")), "/stale": page(reply("", 401))}
    server.routes["/elsewhere"] = page(reply("", 302, Location="/notes/1"))
    project.run("""
        users: {alice: {headers: {X-User: alice}}, bob: {headers: {X-User: bob}}}
        x-step: &step
          as: alice
          denied: [anonymous, bob]
          refused: [{status: 404}, {status: 302, headers: {Location: /login}}, {body: no entry}]
          expect: {status: 302}
        tests:
          - {<<: *step, id: pass-each-in-its-way, http: {target: api, path: /hidden}}
          - {<<: *step, id: fail-through, http: {target: api, path: /open}}
          - {<<: *step, id: error-half-of-a-refusal, http: {target: api, path: /elsewhere}}
          - {<<: *step, id: error-signed-out, http: {target: api, path: /stale}, refused: [{status: 404}, {body: ""}],
             denied: [bob]}
    """)
