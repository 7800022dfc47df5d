"""OpenSSH's sshd, on loopback."""

import getpass
import os
import subprocess

import pytest

from tests.support import is_running, wait_for

pytestmark = pytest.mark.heavy

SSHD = """
services:
  sshd:
    run: ["${{ env.SSHD }}", -D, -e, -f, sshd_config, -p, "${{ ports.ssh }}"]
    ready: {read: sshd, expect: {text: {contains: listening}}}
witnesses: {sshd: {service: sshd}}
vars: {host: "${{ env.LOGIN }}@127.0.0.1:${{ ports.ssh }}"}
"""


@pytest.fixture
def remote(project, program):
    here = project.path
    project.env |= {"SSHD": program("sshd"), "LOGIN": getpass.getuser(), "HERE": str(here)}
    for name in ("host", "other", "user"):
        subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", here / name], check=True)
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    options = f"HostKey {here}/host\nAuthorizedKeysFile {here}/user.pub\nStrictModes no\nPidFile none\n"
    project.write("sshd_config", f"ListenAddress 127.0.0.1\n{options}")
    for name, key in (("known", "host"), ("changed", "other"), ("unknown", None)):
        project.write(f"{name}.hosts", f"test {(here / f'{key}.pub').read_text()}" if key else "")
        # The user's own configuration turns the check off; matrix must turn it on again.
        settings = f"UserKnownHostsFile {here}/{name}.hosts\nIdentityFile {here}/user\nStrictHostKeyChecking no\n"
        project.write(f"{name}.conf", f"HostKeyAlias test\n{settings}")
    project.write("sshd.yaml", SSHD)
    return project


def test_commands_host_keys_and_leftovers(remote):
    outcome = remote.run("""
        include: [sshd.yaml]
        x-there: &there {host: "${{ vars.host }}", ssh_config: known.conf, cwd: "${{ env.HERE }}"}
        tests:
          - id: pass-data-stays-data
            shell: {<<: *there, run: 'echo "$TEXT"; cat; test -n "$SSH_CONNECTION"', env: {TEXT: "$(touch owned) ' \\""}, stdin: piped}
            expect: {stdout: "$(touch owned) ' \\"\\npiped"}
          - {id: pass-argv, shell: {<<: *there, run: [printf, "%s", "a  b; c"]}, expect: {stdout: "a  b; c"}}
          - {id: pass-stderr, shell: {<<: *there, run: echo oops >&2; exit 4}, expect: {exit: 4, stderr: {matches: "oops$"}}}
          - {id: pass-background-child, shell: {<<: *there, run: sleep 300 & echo $! > child.pid}}
          - {id: error-time-out, timeout: 4s, shell: {<<: *there, run: echo $$ > slow.pid; sleep 300}}
          - {id: error-no-program, shell: {<<: *there, run: [no-such-program]}, expect: {exit: {not_equals: 0}}}
          - {id: error-changed-key, shell: {<<: *there, ssh_config: changed.conf, run: touch ran}, expect: {exit: {not_equals: 0}}}
          - {id: error-unknown-key, shell: {<<: *there, ssh_config: unknown.conf, run: touch ran}}
    """)
    assert "host key" in outcome.rows["error-changed-key"]["reason"]
    assert not (remote.path / "ran").exists() and not (remote.path / "owned").exists()
    assert (remote.path / "unknown.hosts").read_text() == ""
    for name in ("child.pid", "slow.pid"):
        wait_for(lambda name=name: not is_running((remote.path / name).read_text()))


def test_nothing_passes_for_a_command_that_did_not_run(remote, program):
    here, known = remote.path, (remote.path / "known.conf").read_text()
    settings = {"null": "StdinNull yes", "fork": "ForkAfterAuthentication yes", "own": "RemoteCommand true"}
    for name, setting in settings.items():
        remote.write(f"{name}.conf", f"{known}{setting}\n")
    forced = {"quiet": "true", "echo": "cat", "mute": "eval $SSH_ORIGINAL_COMMAND >/dev/null"}
    for name, command in (forced | {"lax": "eval $SSH_ORIGINAL_COMMAND; true"}).items():
        subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", here / name], check=True)
        with (here / "user.pub").open("a") as keys:
            keys.write(f'command="{command}" {(here / f"{name}.pub").read_text()}')
        remote.write(f"{name}.conf", known.replace(f"{here}/user", f"{here}/{name}") + "IdentitiesOnly yes\n")
    outcome = remote.run("""
        include: [sshd.yaml]
        x-there: &there {host: "${{ vars.host }}", ssh_config: "${{ vars.conf }}.conf", run: echo ran; exit 7}
        tests:
          - {id: pass-it-ran, each: {conf: ["null", fork, own, lax]}, shell: *there, expect: {exit: 7, stdout: ran, stderr: {not_contains: ":7]"}}}
          - {id: error-forced, each: {conf: [quiet, echo, mute]}, shell: *there, expect: {exit: [0, 7], stdout: {not_contains: password}}}
    """)
    assert all("forced command" in outcome.rows[f"error-forced/{number}"]["reason"] for number in (1, 2, 3))


def test_pytest_workers_over_ssh_gateways(remote):
    remote.write(
        "inner/matrix.yaml",
        """
        version: 1
        tests: [{id: there, each: {n: [1, 2, 3, 4]}, shell: 'test -n "$SSH_CONNECTION"'}]
        """,
    )
    remote.run("""
        include: [sshd.yaml]
        tests:
          - id: pass-all
            shell:
              cwd: inner
              run: |
                worker="ssh=-F $HERE/known.conf -p $PORT 127.0.0.1//python=$PYTHON//chdir=$HERE"
                "$PYTHON" -m pytest matrix.yaml --matrix-out=out -d --rsyncdir=. "--tx=$worker/a" "--tx=$worker/b"
              env: {PYTHON: "${{ run.python }}", PORT: "${{ ports.ssh }}", SSH_CONNECTION: null}
    """)
    assert "**4 passed**" in remote.matrix("report", "inner/out").stdout
