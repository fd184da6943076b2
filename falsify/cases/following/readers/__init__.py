"""Driving logs."""
