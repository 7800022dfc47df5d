"""HTTP: a client, its transport, event streams, and the small server behind tripwires."""
