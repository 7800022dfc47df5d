builtin: bash.audit
