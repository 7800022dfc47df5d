"""Judging observations. These are pure functions: no I/O, no clock."""
