"""H1: every source parses, every profile is whole, and its topology can be classified."""

import ast
import json
from collections.abc import Iterator

from support import WORKSPACE, Check, placement, report, sources, urls
from workspace import config


def checks() -> Iterator[Check]:
    broken, found = [], sources("**/*.py", "**/*.json")
    for path in found:
        try:
            (json.loads if path.suffix == ".json" else ast.parse)(path.read_text("utf-8"))
        except (SyntaxError, ValueError) as error:
            broken.append(f"; not {path.relative_to(WORKSPACE)}: {error}")
    yield f"{len(found)} source files parse{''.join(broken)}", found and not broken
    for name, profile in config.load()["profiles"].items():
        yield f"{name} has every role", all(profile.get(role) for role in config.ROLES)
        unknown = [url for _, service, url in urls(profile) if placement(url) not in ("local", service)]
        yield f"every host of {name} is local or that service's deployed host {unknown or ''}", not unknown
        if profile["env"] == "local":
            yield f"the apps of {name} are local", {*map(placement, profile["downstream"].values())} == {"local"}


if __name__ == "__main__":
    report(checks())
