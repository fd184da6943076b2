"""What the systems that run a user's own code share."""
