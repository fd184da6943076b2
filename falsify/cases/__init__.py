"""The built-in systems. Each folder holds all that is particular to its case."""
