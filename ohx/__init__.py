"""A git pre-merge gate with signed test contracts. The command line is the interface."""

__version__ = "0.1.0"
__all__ = ["__version__"]
