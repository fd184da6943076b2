# @package _global_
ev:
  name: static
