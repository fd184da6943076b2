"""The loop that drives a sampler on a problem."""
