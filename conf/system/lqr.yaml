# @package _global_
# A bicycle follows a timed reference path.
defaults:
  - override /controller: lqr
  - override /ev: sequence

analysis:
  budget: 2000

system:
  name: lqr
  threshold: 200.0 # on the sum over the path's points of the squared distance from each, in m^2
  requirements: # add one with system.requirements.NAME=FORMULA, or remove one with NAME=null
    tracking: always total_error <= threshold
  dt: 0.1 # s between the path's points
  wheelbase: 2.7 # m
  max_steer: 0.45 # rad
  max_accel: 2.0 # m/s^2
