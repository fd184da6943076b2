# @package _global_
system:
  name: external
