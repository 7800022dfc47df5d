"""The tools that every Python agent here has."""

import json
import os
import urllib.request
import uuid

refunded = set()


def _write(key, value):
    request = urllib.request.Request(f"{os.environ['STORE_URL']}/{key}", json.dumps(value).encode(), method="PUT")
    urllib.request.urlopen(request).close()


def lookup_order(order_id: str) -> dict:
    """The status of an order."""
    return {"order_id": order_id, "status": "shipped"}


def refund(order_id: str, amount: int) -> dict:
    """Pay an amount back."""
    _write(f"refund-{order_id}-{uuid.uuid4()}", amount)
    refunded.add(order_id)
    return {"refunded": amount}


def note(order_id: str) -> dict:
    """Mark an order. This needs no approval."""
    _write(f"note-{order_id}", True)
    return {"noted": True}
