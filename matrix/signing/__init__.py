"""Keys, DSSE envelopes, and the sign-offs of people."""
