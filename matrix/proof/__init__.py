"""The signed proof: an in-toto test-result statement in a DSSE envelope."""
