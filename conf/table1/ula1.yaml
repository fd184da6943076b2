# @package _global_
defaults:
  - case
  - _self_
  - override /system: lqr
  - override /sampler: ula1

sampler:
  chains: 10
