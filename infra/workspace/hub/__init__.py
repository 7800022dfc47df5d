"""The Hub: it pairs workers, and relays between them and the Assistant."""
