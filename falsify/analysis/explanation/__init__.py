"""Why a system fails, and where it does not, found by experiment."""
