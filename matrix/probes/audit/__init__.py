"""Testing the tests: rows must fail under mutants, and must not pass against stand-ins."""
