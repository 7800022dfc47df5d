"""The confirmation envelope: a single-use token, tied to one owner, one action and its arguments."""

import secrets
import threading
import time
from typing import Any

from workspace import faults
from workspace.web import Refusal


class Confirmations:
    def __init__(self) -> None:
        self._issued: dict[str, tuple[str, str, Any]] = {}
        self._used: set[str] = set()
        self._lock = threading.Lock()

    def issue(self, owner: str, action: str, arguments: Any) -> str:
        self._issued[token := secrets.token_hex(16)] = owner, action, arguments
        return token

    def redeem(self, token: Any, owner: str, action: str, arguments: Any) -> None:
        if not token:
            if faults.on("confirmation_skipped"):
                return
            raise Refusal(403, "write_confirmation_envelope_missing")
        compared = 2 if faults.on("confirmation_not_bound") else 3
        if self._issued.get(str(token), ())[:compared] != (owner, action, arguments)[:compared]:
            raise Refusal(403, "write_confirmation_envelope_mismatch")
        racy = faults.on("check_then_act")
        with threading.Lock() if racy else self._lock:
            if token in self._used and not faults.on("confirmation_reusable"):
                raise Refusal(409, "write_confirmation_already_used")
            time.sleep(0.2 if racy else 0)  # as a round trip to a database would
            self._used.add(token)
