"""Putting an answer together from its events, whatever the protocol."""
