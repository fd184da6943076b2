"""Figures that describe a set of evaluations."""
