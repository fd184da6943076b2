# @package _global_
defaults:
  - case
  - _self_
  - override /system: mppi
  - override /sampler: ula2

sampler:
  chains: 5
