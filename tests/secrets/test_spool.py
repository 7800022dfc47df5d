import os
import tempfile

import pytest

from matrix.engine.leaks import Leaks, Receipt
from matrix.expect.observation import Observation
from matrix.language.errors import Inconclusive
from matrix.secrets.vault import Vault


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("size", [10, 100_000])
def test_replies_that_did_not_fit_on_the_disk_are_not_taken_for_searched(monkeypatch, size):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: open("/dev/full", "w+b"))  # noqa: SIM115
    leaks, seen = Leaks(vault := Vault()), Observation()
    seen.aside("the body", b"." * size)
    assert not leaks.search(Receipt("S1", "step 1", "http", "rows.yaml:1", b"", [], False, None), seen)
    vault.add("session", "captured-afterwards", captured=True)
    with pytest.raises(Inconclusive, match="No space left"):
        list(leaks.late())
    leaks.close()
