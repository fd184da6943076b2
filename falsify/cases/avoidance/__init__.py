"""`system=sqp`: a unicycle plans its way among obstacles."""
