"""Hydra config groups, installed as `falsify.conf`."""
