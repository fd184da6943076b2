# @package _global_
# A reference path for system=lqr, or an opponent's motion for system=mppi.
defaults:
  - override /prior: vae

ev:
  name: sequence
  points: 100
  speed: null # m/s at the start of a path (by default 5), or an opponent's usual top speed (half the car's)
  radius: null # of an opponent, in m; by default 0.6 vehicle lengths
