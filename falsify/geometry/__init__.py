"""Tracks, distances and collisions."""
