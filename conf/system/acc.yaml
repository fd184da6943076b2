# @package _global_
system:
  name: acc
