# @package _global_
system:
  name: program
