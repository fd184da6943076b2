# @package _global_
system:
  name: sqp
