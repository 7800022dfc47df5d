"""What a run leaves behind, and all that is worked out from it alone."""
