"""The physical cars that races and exports drive."""
