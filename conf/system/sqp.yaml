# @package _global_
# A unicycle follows a semicircle among obstacles.
defaults:
  - override /controller: sqp
  - override /ev: static

budget: 600
analysis:
  budget: 1000

system:
  name: sqp
  threshold: 1.5 # on the sum over the steps of the squared distance from the reference, in m^2
  requirements: # add one with system.requirements.NAME=FORMULA, or remove one with NAME=null
    tracking: always total_error <= threshold
    no_collision: always clearance >= -0.001
  radius: 3.0 # of the semicircle, in m
  width: 1.4 # of the track on which obstacles lie, in m
  steps: 40
  dt: 0.2 # s
  control_limit: 2.0 # on the speed in m/s, and on the turn rate in rad/s
