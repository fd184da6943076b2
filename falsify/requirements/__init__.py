"""From a trace to a margin for each requirement, to a verdict, and to the gate."""
