# @package _global_
ev:
  name: sequence
