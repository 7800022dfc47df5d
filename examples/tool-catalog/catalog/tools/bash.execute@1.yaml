builtin: bash.execute
