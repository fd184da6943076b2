"""`system=lqr`: a bicycle follows a timed path."""
