"""Each provider's wire format, as a client and from the model's side."""
