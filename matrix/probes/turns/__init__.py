"""Probes of a conversation: what a hijacked model can do, and for whom."""
