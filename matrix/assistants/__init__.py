"""One module a protocol. Each has a `Chat` class that fills in the same Turn."""
