# @package _global_
defaults:
  - case
  - _self_
  - override /system: sqp
  - override /sampler: ula2

sampler:
  step_size: 0.2
  friction: 8
