# @package _global_
defaults:
  - case
  - _self_
  - override /system: sqp
  - override /prior: uniform
  - override /sampler: random

budget: 2200
