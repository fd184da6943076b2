"""Tracks from centre lines, maps and costmaps."""
