"""Database servers, started once for a session. Each fixture gives the URL of an empty database that its user owns."""

import contextlib
import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support import wait_for

PASSWORD = "db-p@ss/7Hq2xLw9"


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def _home():
    """A folder for a server, and how to run it there. Neither server runs as root."""
    with tempfile.TemporaryDirectory() as folder:
        how = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
            how["user"] = "nobody"
        yield Path(folder), how


@contextlib.contextmanager
def _serving(command, how, connect, stop):
    def ready():
        assert server.poll() is None, f"{command[0]} ended"
        try:
            connect().close()
        except Exception:
            return False
        return True

    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **how) as server:
        try:
            wait_for(ready)
            yield
        finally:
            server.send_signal(stop)


@pytest.fixture(scope="session")
def postgresql(program):
    import psycopg

    initdb = max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None) or program("initdb")
    port = _free_port()
    url = f"postgresql://app:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/postgres"
    with _home() as (home, how):
        (home / "password").write_text(PASSWORD)
        (home / "password").chmod(0o644)
        options = ["-U", "app", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([initdb, "-D", "data", *options], check=True, **how)
        command = [Path(initdb).with_name("postgres"), "-D", "data", "-F", "-h", "127.0.0.1", f"-p{port}", "-k", home]
        with _serving(command, how, lambda: psycopg.connect(url), signal.SIGINT):
            yield url


@pytest.fixture(scope="session")
def mariadb(program):
    import pymysql

    server, install, port = program("mariadbd"), program("mariadb-install-db"), _free_port()
    with _home() as (home, how):
        options = ["--no-defaults", f"--datadir={home}/data", "--innodb-log-file-size=4M"]
        subprocess.run([install, *options, "--skip-test-db"], check=True, **how)
        user = f"CREATE USER app@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\nGRANT ALL ON app.* TO app@'127.0.0.1';\n"
        (home / "init.sql").write_text(f"CREATE DATABASE app CHARACTER SET utf8mb4;\n{user}")
        (home / "init.sql").chmod(0o644)
        options += [f"--port={port}", "--bind-address=127.0.0.1", f"--socket={home}/socket", "--skip-name-resolve"]
        login = {"host": "127.0.0.1", "port": port, "user": "app", "password": PASSWORD, "database": "app"}
        command = [server, *options, f"--init-file={home}/init.sql"]
        with _serving(command, how, lambda: pymysql.connect(**login), signal.SIGKILL):
            yield f"mysql://app:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/app"
