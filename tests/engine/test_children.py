import os
import subprocess

import pytest

from matrix.wire import descendants
from tests.support import is_running, wait_for

# Each leaves a process that has written its id to the file $NAME. macOS has neither `setsid` nor `timeout`.
STRAY = """
import os, signal, sys, time
if "session" in sys.argv:
    os.fork() and os._exit(0)
    os.setsid()
if "group" in sys.argv:
    os.setpgid(0, 0)
signal.signal(signal.SIGTERM, signal.SIG_IGN if "deaf" in sys.argv else signal.SIG_DFL)
with open(sys.argv[1], "w") as file:
    file.write(str(os.getpid()))
if "bare" in sys.argv and sys.platform == "linux":
    os.execve("/bin/sleep", ["sleep", "600"], {})
time.sleep(600)
"""
LEAVE = 'python stray.py "$NAME" $HOW >/dev/null 2>&1 & until test -s "$NAME"; do sleep 0.02; done'
WAYS = {"a": "group", "b": "session", "c": "session bare deaf"}


def rows(then):
    each = [{"name": name, "how": how} for name, how in WAYS.items()]
    return f"""
        services: {{db: {{run: '{LEAVE}; sleep 600', env: {{NAME: d, HOW: session}}, ready: {{shell: test -s d}}}}}}
        tests:
          - id: pass-left
            each: {each}
            shell: {{run: '{LEAVE}; {then}', env: {{NAME: "${{{{ vars.name }}}}", HOW: "${{{{ vars.how }}}}"}}}}
    """


@pytest.mark.heavy
def test_children_end_with_their_step_and_no_others_do(project):
    project.write("stray.py", STRAY)
    after = """
          - id: pass-the-steps-are-over-but-the-service-is-not
            needs: [pass-left]
            shell: 'for n in a b c; do ps -o stat= -p $(cat $n) | grep -v Z && exit 1; done; kill -0 $(cat d)'
            within: 5s
    """
    with subprocess.Popen(["sleep", "600"]) as stranger:
        try:
            project.run(rows("true") + after)
            assert stranger.poll() is None
        finally:
            stranger.kill()
    wait_for(lambda: not is_running((project.path / "d").read_text()))


def test_children_end_when_matrix_is_killed(project):
    project.write("stray.py", STRAY)
    project.declare(rows("sleep 600"))
    files = [project.path / name for name in "abcd"]
    with project.start("matrix", "run", "--out", "out") as process:
        wait_for(lambda: all(file.exists() and file.read_text() for file in files))
        process.kill()
    wait_for(lambda: not any(is_running(file.read_text()) for file in files))


def test_the_way_of_other_systems(project):
    pytest.importorskip("psutil")
    project.write("stray.py", STRAY)
    system, mark = descendants.Portable(), descendants.new_mark()
    with system.marking(mark) as marked:
        env = project.env | marked | {"NAME": "a", "HOW": "session"}
        with subprocess.Popen(["bash", "-c", LEAVE], cwd=project.path, env=env, start_new_session=True) as leader:
            pass
    family, stray = descendants.Family(leader.pid, mark, system), int((project.path / "a").read_text())
    assert family.members(leader_gone=True) == {stray}
    family.kill(leader_gone=True)
    wait_for(lambda: not is_running(stray))


def test_a_stranger_that_got_the_leaders_id_is_left_alone():
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as stranger:
        try:
            assert os.getsid(stranger.pid) == stranger.pid
            assert not descendants.Family(stranger.pid, descendants.new_mark()).members(leader_gone=True)
        finally:
            stranger.kill()
