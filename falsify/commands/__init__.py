"""What each command does: build objects from the config and connect them."""
