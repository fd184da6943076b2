# @package _global_
defaults:
  - case
  - _self_
  - override /system: mppi
  - override /prior: uniform
  - override /sampler: random
