"""Search strategies, one per module."""
