# @package _global_
defaults:
  - parts/own
  - override /ev: constant
  - override /prior: declared

system:
  name: program
  command: ??? # the program and its arguments; no shell reads them
  folder: . # where it runs
  requirements: null # for a program that prints signals; without them it prints a cost
