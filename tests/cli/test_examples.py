import json

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.heavy

# One with requirements of its own needs an agent framework, and tests/agents runs it.
EXAMPLES = [path for path in ROOT.glob("examples/*/matrix.yaml") if not path.with_name("requirements.txt").exists()]
# These start a heavy program, and tests/counterparts runs them.
EXAMPLES = [path for path in EXAMPLES if path.parent.name not in ("gitea", "django", "codex", "single-sign-on")]


@pytest.mark.parametrize("path", sorted(EXAMPLES), ids=lambda path: path.parent.name)
def test_an_example_is_green_and_each_misbehaving_variant_is_red(project, program, path):
    if "sandbox]" in path.read_text():
        program("bwrap")
    replay = ["--replay"] if path.with_name("recordings").exists() else []
    green = project.matrix("run", "-f", path, "--out", "out", *replay)
    assert green.code == 0 and {caveat["kind"] for caveat in green.results["caveats"]} <= {"replayed"}, green.text
    audit = project.matrix("audit", "-f", path, "--out", "out", *replay)
    assert audit.code == 0 and json.loads((audit.folder / "audit.json").read_text())["mutants"], audit.text
