# @package _global_
defaults:
  - case
  - _self_
  - override /system: mppi
  - override /sampler: ula1

sampler:
  chains: 5
