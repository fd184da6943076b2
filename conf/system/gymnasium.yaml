# @package _global_
system:
  name: gymnasium
