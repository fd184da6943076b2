# @package _global_
system:
  name: fmu
