# @package _global_
defaults:
  - case
  - _self_
  - override /system: mppi
  - override /sampler: random

prior:
  draw: projected
