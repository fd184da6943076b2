# @package _global_
system:
  name: chasing_cars
