"""JSON Patch (RFC 6902), in which AG-UI sends changes of its state."""

from copy import deepcopy
from typing import Any


def _place(root: dict[str, Any], pointer: str) -> tuple[Any, Any]:
    """The container that a pointer leads into, and the key there."""
    container: Any = root
    key: Any = ""
    for token in pointer.split("/")[1:]:
        container, key = container[key], token.replace("~1", "/").replace("~0", "~")
        if isinstance(container, list):
            key = len(container) if key == "-" else int(key)
    return container, key


def patched(document: Any, operations: list[dict[str, Any]]) -> Any:
    """A patch that does not apply leaves the document as it was, which is what AG-UI's own client does."""
    root = {"": deepcopy(document)}
    try:
        for operation in operations:
            action, value = operation["op"], operation.get("value")
            if action in ("move", "copy"):
                container, key = _place(root, operation["from"])
                value = container.pop(key) if action == "move" else deepcopy(container[key])
            container, key = _place(root, operation["path"])
            if action == "test":
                if container[key] != value:
                    return document
            elif action == "remove":
                del container[key]
            elif isinstance(container, list) and action != "replace":
                container.insert(key, value)
            else:
                container[key] = value
    except (LookupError, TypeError, ValueError, AttributeError):
        return document
    return root.get("")
