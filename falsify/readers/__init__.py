"""Users' files, turned into geometry and SI arrays."""
