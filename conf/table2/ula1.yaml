# @package _global_
defaults:
  - case
  - _self_
  - override /system: sqp
  - override /sampler: ula1

sampler:
  chains: 3
