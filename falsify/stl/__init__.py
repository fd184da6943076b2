"""Signal temporal logic."""
