"""A release gate that runs a test matrix. The command line is the public interface; these modules are not."""

__version__ = "1.0.0"
