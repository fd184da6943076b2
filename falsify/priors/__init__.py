"""Distributions over environment variables."""
