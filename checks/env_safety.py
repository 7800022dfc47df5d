"""H2: in a local profile, the only deployed host is the Hub."""

from collections.abc import Iterator

from support import Check, placement, report, urls
from workspace import config


def checks() -> Iterator[Check]:
    for name, profile in config.load()["profiles"].items():
        for role, service, url in urls(profile) if profile["env"] == "local" else ():
            allowed = ("local", "hub") if role in ("relay", "worker_facing") else ("local",)
            yield f"{name}: the {role} URL of {service}, {url}, is {' or '.join(allowed)}", placement(url) in allowed


if __name__ == "__main__":
    report(checks())
