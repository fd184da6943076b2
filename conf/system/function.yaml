# @package _global_
defaults:
  - parts/own
  - parts/python
  - override /ev: constant
  - override /prior: declared

system:
  name: function
  cost: ??? # FILE.py:FUNCTION, from the inputs to a number
