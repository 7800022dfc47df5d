"""Finding secrets in what a step receives, and keeping them out of what matrix writes."""
