# @package _global_
system:
  name: simulator
