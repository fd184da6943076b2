# @package _global_
defaults:
  - case
  - _self_
  - override /system: sqp
  - override /sampler: ula2

sampler:
  chains: 3
