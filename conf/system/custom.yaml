# @package _global_
system:
  name: custom
