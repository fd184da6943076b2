# @package _global_
system:
  name: mppi
