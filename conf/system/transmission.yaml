# @package _global_
system:
  name: transmission
