# @package _global_
defaults:
  - parts/own
  - override /ev: constant
  - override /prior: declared

system:
  name: gymnasium
  env: ??? # an id such as CartPole-v1, PACKAGE:ID, or FILE.py:FUNCTION that makes the environment
  kwargs: null # for making it
  policy: ??? # FILE.py:NAME, from an observation to an action; a class is made anew for each episode
  setup: null # FILE.py:FUNCTION, called on the environment after reset; it may return the new observation
  signals: null # FILE.py:FUNCTION, from the environment to a dict of more signals
  requirements: ??? # a formula, a list of them, or name: formula
  dt: null # seconds in one step; by default the environment's own
  steps: null # the length of an episode that does not end sooner; by default it must end by itself
