"""What kind of failure each one is."""
