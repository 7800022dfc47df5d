"""Conversations, and each provider's wire format."""
