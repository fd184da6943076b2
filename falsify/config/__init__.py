"""From files, the command line and Python arguments to checked settings. Only this package composes with Hydra."""
