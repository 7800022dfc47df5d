"""What should not work: `denied`, each attack, `sweep`, `hijack`, `suite`, and the audit."""
