# @package _global_
defaults:
  - parts/own
  - parts/python
  - override /ev: constant
  - override /prior: declared
  - override /sampler: auto

system:
  name: function
  cost: ??? # FILE.py:FUNCTION, from the inputs to a number
