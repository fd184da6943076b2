"""`system=gymnasium`: a policy in a Gymnasium environment."""
