"""The parts of `system=mppi`."""
