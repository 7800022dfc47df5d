"""The words of a matrix file: YAML with lines, templates, and the shapes that keys are declared in."""
