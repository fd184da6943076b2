"""The models of the ARCH-COMP falsification contest."""
