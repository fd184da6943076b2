# @package _global_
defaults:
  - parts/own
  - override /ev: constant
  - override /prior: declared

system:
  name: program
  command: ??? # the program and its arguments; no shell reads them
  folder: . # where it runs
  kwargs: null # sent to it with each scenario, such as the gains that `falsify repair` may tune
  requirements: null # for a program that prints signals; without them it prints a cost
