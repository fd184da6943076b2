"""`system=mppi`: a car races on a track with obstacles or an opponent."""
