"""What a step can do. The turns of a conversation are in `assistants`."""
