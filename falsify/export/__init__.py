"""Failures as scenarios for other simulators and for real cars, and the scoring of what happened there."""
