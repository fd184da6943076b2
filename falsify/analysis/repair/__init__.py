"""Tuning a controller against its failures, and checking the result on fresh scenarios."""
