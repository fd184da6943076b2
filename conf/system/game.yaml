# @package _global_
system:
  name: game
