"""From files to a checked Plan. Nothing here starts a process or needs a secret."""
