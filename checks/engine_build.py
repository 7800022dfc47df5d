"""H9: Engine's page builds, and its bridge fits the page and the Assistant."""

import re
from collections.abc import Iterator

from support import Check, report
from workspace.apps import engine
from workspace.assistant import server


def checks() -> Iterator[Check]:
    try:
        page = engine.build_page()
    except engine.BuildError as error:
        yield f"the page builds: {error}", False
        return
    yield "the page builds, with no import left over", "function* say(" in page and not re.search(r"(?m)^import ", page)
    paths, elements = set(re.findall(r'post\("([^"]+)"', page)), set(re.findall(r'element\("(\w+)"\)', page))
    yield f"its script posts to {len(paths)} routes and uses {len(elements)} elements", paths and elements
    for path in sorted(paths):
        yield f"the Assistant serves the bridge's POST {path}", f"POST {path}" in server.app.routes
    for name in sorted(elements):
        yield f"the page has the element #{name}", f'id="{name}"' in page


if __name__ == "__main__":
    report(checks())
