"""`system=fmu`: a Functional Mock-up Unit."""
