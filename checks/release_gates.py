"""H4: the static checks, the smokes and the gateway contract all pass, and the sources are clean."""

import re
from collections.abc import Iterator
from importlib import import_module

from support import WORKSPACE, Check, report, sources

GATES = (
    *("platform_static", "env_safety", "config_contract", "ontology_catalog", "engine_build"),
    *("action_caller", "assistant_executor", "run_profile", "launcher_contract"),
)
LITTER = {
    "merge conflict marker": r"^(<{7}|={7}|>{7})( |$)",
    "trailing whitespace": r"[ \t]$",
    "private key": r"BEGIN [A-Z ]*PRIVATE KEY",
    "breakpoint": r"\bbreakpoint\(|^\s*debugger;",
}


def checks() -> Iterator[Check]:
    for gate in GATES:
        results = list(import_module(gate).checks())
        failed = [claim for claim, holds in results if not holds]
        yield f"{gate}: {len(results)} checks hold {failed or ''}", results and not failed
    texts = {path: path.read_text("utf-8") for path in sources("**/*.py", "**/*.js", "**/*.json", "**/*.html")}
    for litter, expression in LITTER.items():
        dirty = [str(path.relative_to(WORKSPACE)) for path in texts if re.search(expression, texts[path], re.MULTILINE)]
        yield f"no source has a {litter} {dirty or ''}", texts and not dirty


if __name__ == "__main__":
    report(checks())
