import json

import pytest

from tests.support import ROOT


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*/matrix.yaml")), ids=lambda path: path.parent.name)
def test_an_example_is_green_and_each_misbehaving_variant_is_red(project, program, path):
    if "sandbox]" in path.read_text():
        program("bwrap")
    green = project.matrix("run", "-f", path, "--out", "out")
    assert green.code == 0, green.text
    audit = project.matrix("audit", "-f", path, "--out", "out")
    assert audit.code == 0 and json.loads((audit.folder / "audit.json").read_text())["mutants"], audit.text
