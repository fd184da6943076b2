# @package _global_
# Circular obstacles.
defaults:
  - override /prior: npo

ev:
  name: static
  count: 2
  radius: null # m; by default sized to the track
