"""A controller in a simulated world: what the built-in cases share."""
