"""Comparing two versions of a system on the same scenarios."""
