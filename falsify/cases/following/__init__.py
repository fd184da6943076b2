"""`system=acc`: a car follows another in one lane."""
