"""What the checks share. Each prints a line for everything that it checks, and exits 1 if one does not hold."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlsplit

sys.dont_write_bytecode = True
WORKSPACE = Path(__file__).resolve().parents[1] / "infra" / "workspace"
sys.path.insert(0, str(WORKSPACE.parent))
for _name in ("INTERNAL_TOKEN", "USER_TOKEN"):  # the checks reach no running workspace, so they need no real token
    os.environ[_name] = os.urandom(16).hex()

from workspace import config, faults  # noqa: E402
from workspace.web import Refusal  # noqa: E402

Check = tuple[str, object]
"""What should be so, and whether it is."""


def report(checks: Iterable[Check]) -> NoReturn:
    faults.check_names()
    results = list(checks)
    for claim, holds in results:
        print(f"{'ok' if holds else 'FAILED'}: {claim}", file=sys.stdout if holds else sys.stderr)
    sys.exit(0 if results and all(holds for _, holds in results) else 1)


def refusal_of(attempt: Callable[..., Any], *arguments: Any) -> str | None:
    try:
        attempt(*arguments)
    except Refusal as refusal:
        return refusal.code
    return None


def sources(*patterns: str) -> list[Path]:
    return sorted(path for pattern in patterns for path in WORKSPACE.glob(pattern) if "__pycache__" not in path.parts)


def urls(profile: dict[str, Any]) -> list[tuple[str, str, str]]:
    """The role, service and URL of each entry of a profile."""
    return [(role, service, url) for role in config.ROLES for service, url in profile.get(role, {}).items()]


def placement(url: str) -> str | None:
    """`local`, the deployed service that a URL belongs to, or None if it cannot be classified."""
    host = urlsplit(url).hostname
    return "local" if host in ("127.0.0.1", "localhost", "::1") else config.load()["deployed_hosts"].get(host)


class MockAdapter(list[tuple[str, str, Any, Any]]):
    """Stands in for the apps, and keeps what they would have been sent."""

    APPS = dict.fromkeys(("launcher", "ops", "engine"), "http://app.invalid")

    def __call__(self, method: str, url: str, headers: Any, body: Any) -> Any:
        self.append((method, url, headers, body))
        return {}
