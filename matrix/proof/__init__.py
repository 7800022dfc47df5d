"""Signing and verifying: keys, envelopes, sign-offs, and the builds and commits that they are about."""
