"""Standing where the model does: a listener that scripts, forwards, records and replays its replies."""
