"""The tools that matrix offers a model."""
