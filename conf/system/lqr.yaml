# @package _global_
system:
  name: lqr
