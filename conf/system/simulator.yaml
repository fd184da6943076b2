# @package _global_
defaults:
  - parts/own
  - parts/python
  - override /ev: constant
  - override /prior: declared

system:
  name: simulator
  simulate: ??? # FILE.py:FUNCTION, from the inputs to a dict of `time` and signals
  requirements: ??? # a formula, a list of them, or name: formula
  step: null # passed to the function as `step`; analysis.budget then confirms failures at half of it
  smoothing: 0.05 # of the robustness that gives gradients, in its units; for backend: jax
