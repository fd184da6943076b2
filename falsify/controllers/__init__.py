"""The policies under test."""
