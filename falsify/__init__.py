"""Find the scenarios in which an autonomous system's controller fails."""

__version__ = "0.1.0"
