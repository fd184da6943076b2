"""The racers that are built in."""
