# @package _global_
system:
  name: function
