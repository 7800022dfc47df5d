"""One module an action. Each has `observe(step, context, seen)`, which acts and records, and never judges."""
