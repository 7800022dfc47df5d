"""The three apps. Each keeps its own state, in memory, and decides for itself what an owner may do."""
