# @package _global_
defaults:
  - case
  - _self_
  - override /system: lqr
  - override /sampler: ula2

sampler:
  chains: 10
