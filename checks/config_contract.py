"""H3: worker-facing, internal, browser, relay and downstream URLs stay apart, and no runtime has one built in."""

import re
from collections.abc import Iterator

from support import WORKSPACE, Check, report, sources
from workspace import config

SERVICES_OF = {
    "worker_facing": {"hub"},
    "relay": {"hub"},
    "internal": {"assistant"},
    "browser": {"assistant", "engine"},
    "downstream": {"launcher", "ops", "engine"},
}


def checks() -> Iterator[Check]:
    for name, profile in config.load()["profiles"].items():
        yield f"each role of {name} names its own services", all(set(profile[r]) == s for r, s in SERVICES_OF.items())
    for service in ("worker", "hub", "engine"):
        yield f"{service} is not told where the apps are", "downstream" not in config.urls_for(service)
    yield "the worker is told only its way to the Hub", list(config.urls_for("worker")) == ["worker_facing"]
    runtime = sources("worker/*.py", "assistant/*.py", "apps/engine.py", "apps/engine_ui/*")
    built_in = re.compile(r"https?://\w|\b(OPS|LAUNCHER|ENGINE)_URL\b")
    leaks = [str(path.relative_to(WORKSPACE)) for path in runtime if built_in.search(path.read_text("utf-8"))]
    yield f"none of {len(runtime)} runtime files has an app's URL in it {leaks or ''}", runtime and not leaks


if __name__ == "__main__":
    report(checks())
