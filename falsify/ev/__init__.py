"""Kinds of environment variable (EV)."""
