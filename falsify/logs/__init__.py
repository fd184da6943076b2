"""Logged traces, for `falsify check`."""
