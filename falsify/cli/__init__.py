"""Arguments, help, Hydra composition and exit statuses."""
