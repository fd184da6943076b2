"""Numerical methods that know nothing of vehicles."""
