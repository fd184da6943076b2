"""The ways into a user's own system: a function, a program, a Gymnasium environment or an FMU."""
