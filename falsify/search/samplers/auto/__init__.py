"""`sampler=auto` and its parts."""
