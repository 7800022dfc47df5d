"""Gitea and the Django example, running by themselves as a team's own services would."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass

import httpx

from tests.counterparts.conftest import _free_port, _home, _serving
from tests.support import ROOT

ADMIN_PASSWORD = "root-Pw+7Hq2xLw9"
APP_INI = """\
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Error
"""


@dataclass
class Gitea:
    url: str
    home: object
    api: httpx.Client
    """As the administrator."""

    def account(self, name, password):
        account = {"username": name, "email": f"{name}@example.com", "password": password}
        self.api.post("/admin/users", json=account | {"must_change_password": False}).raise_for_status()


@contextlib.contextmanager
def gitea_running(program):
    port = _free_port()
    url = f"http://127.0.0.1:{port}"
    with _home() as (home, how):
        shutil.copy(program, home / "gitea")  # where its user can reach it
        (home / "app.ini").write_text(APP_INI.format(home=home, port=port))
        shutil.chown(home / "app.ini", home.stat().st_uid)
        how["env"] = {"HOME": str(home), "PATH": os.defpath}
        gitea = [home / "gitea", "--config", home / "app.ini"]
        admin = ["--admin", "--username", "root", "--password", ADMIN_PASSWORD, "--email", "root@example.com"]
        subprocess.run([*gitea, "migrate"], check=True, **how)
        subprocess.run([*gitea, "admin", "user", "create", *admin], check=True, **how)
        api = httpx.Client(base_url=f"{url}/api/v1", auth=("root", ADMIN_PASSWORD), trust_env=False, timeout=60)
        with _serving([*gitea, "web"], how, lambda: api.get("/version"), signal.SIGKILL), contextlib.closing(api):
            yield Gitea(url, home, api)


@contextlib.contextmanager
def notes_running(database, bug=""):
    port = _free_port()
    url = f"http://127.0.0.1:{port}"
    env = os.environ | {"DATABASE_URL": database, "ADMIN_PASSWORD": ADMIN_PASSWORD, "NOTES_BUG": bug}
    how = {"cwd": ROOT / "examples/django", "env": env, "stdout": subprocess.DEVNULL}
    command = [sys.executable, "-m", "notes", str(port)]
    with _serving(command, how, lambda: httpx.get(f"{url}/login/", trust_env=False), signal.SIGTERM):
        yield url
