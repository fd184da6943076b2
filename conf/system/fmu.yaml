# @package _global_
defaults:
  - parts/own
  - override /ev: constant
  - override /prior: declared

system:
  name: fmu
  path: ??? # the .fmu file
  requirements: ??? # a formula over the model's variables, a list of them, or name: formula
  duration: null # seconds; by default ev.duration, or else the model's own
  step: null # seconds between samples, and between exchanges in co-simulation; by default the model's own
