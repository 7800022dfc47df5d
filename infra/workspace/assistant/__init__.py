"""The Assistant: the action catalog, and every guard between a plan and an app."""
