# @package _global_
defaults:
  - case
  - _self_
  - override /system: sqp
  - override /sampler: ula1

sampler:
  step_size: 0.2
