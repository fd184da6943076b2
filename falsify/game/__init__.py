"""Differential games of safety: what every system with one shares, and `system=game` for the user's own."""
