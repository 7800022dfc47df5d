"""bubblewrap."""

import os
import socket
import sys

import pytest

from tests.support import BIN, reply

pytestmark = pytest.mark.heavy


def test_what_a_sandboxed_step_cannot_do(project, program):
    program("bwrap")
    project.write("data.txt", "readable")
    outcome = project.run(
        """
        tests:
          - id: pass-confined
            shell: {run: 'cat data.txt; echo " $(id -u) ${TOKEN:-clean} $GIVEN"', env: {GIVEN: x}, sandbox: true}
            expect: {stdout: readable 65534 clean x}
          - {id: fail-write-here, shell: {run: touch here, sandbox: true}}
          - {id: fail-write-tmp, shell: {run: touch /tmp/here, sandbox: true}}
          - {id: fail-network, shell: {run: 'exec 3<>"/dev/tcp/127.0.0.1/${URL##*:}"', env: {URL: "${{ env.URL }}"}, sandbox: true}}
          - {id: error-no-program, shell: {run: [no-such-program], sandbox: true}, expect: {exit: {gt: 0}}}
          - {id: pass-at-the-output-limit, shell: {run: head -c 65536 /dev/zero, sandbox: true}}
          - {id: error-past-it, shell: {run: head -c 65537 /dev/zero, sandbox: true}}
          - {id: error-long-script, shell: {run: ": LONG", sandbox: true}}
        """.replace("LONG", "x" * 33_000)
    )
    assert "32 KiB" in outcome.rows["error-long-script"]["reason"]
    assert not (project.path / "here").exists() and not project.server.requests


def test_a_socket_in_the_project_cannot_be_written_to(project, program, monkeypatch):
    program("bwrap")
    monkeypatch.chdir(project.path)  # a socket's path must be short
    project.write(
        "send.py",
        """
        import socket, sys
        left, right = socket.socketpair()
        left.send(b"a pair works")
        print(right.recv(99).decode(), flush=True)
        if sys.argv[1] == "stream":
            socket.socket(socket.AF_UNIX).connect("stream")
        else:
            socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", "datagram")
        """,
    )
    with socket.socket(socket.AF_UNIX) as stream, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagram:
        for name, listener in (("stream", stream), ("datagram", datagram)):
            listener.bind(name)
            listener.setblocking(False)
        stream.listen()
        project.run(
            """
            tests:
              - id: pass-refused
                each: {kind: [stream, datagram]}
                shell: {run: ["${{ run.python }}", send.py, "${{ vars.kind }}"], sandbox: true}
                expect: {exit: 1, stdout: a pair works, stderr: {contains: PermissionError}}
        """.replace("${{ run.python }}", os.path.realpath(sys.executable))
        )
        for take in (stream.accept, lambda: datagram.recv(1)):
            with pytest.raises(BlockingIOError):
                take()


def test_a_models_script_cannot_read_the_project(project, program):
    program("bwrap")
    project.write(".env", "PASSWORD=hunter2")
    call = {"id": "1", "function": {"name": "bash", "arguments": f'{{"script": "cat {project.path}/.env"}}'}}
    answers = [{"tool_calls": [call]}, {"content": "No."}]
    project.server.routes["/chat/completions"] = [reply({"choices": [{"message": answer}]}) for answer in answers]
    project.run("""
        tools: {bash: {builtin: bash.execute}}
        assistants: {chat: {protocol: openai, target: api, model: m, tools: [bash]}}
        tests: [{id: pass-tried, say: go, expect: {tools: {called: [{name: bash, result: {$.exit: 1}}]}}}]
    """)
    assert b"hunter2" not in project.server.requests[-1].body


def test_without_a_working_bubblewrap_nothing_runs(project):
    rows = "tests: [{id: error-no-sandbox, shell: {run: [touch, ran], sandbox: true}, expect: {exit: {ge: 0}}}]"
    assert "bubblewrap" in project.run(rows, PATH=str(BIN)).text
    project.write("broken/bwrap", "#!/bin/sh\necho no namespaces >&2; exit 1\n").chmod(0o755)
    assert "no namespaces" in project.run(rows, PATH=f"{project.path}/broken:{BIN}").text
    assert not (project.path / "ran").exists()
