# @package _global_
defaults:
  - override /ev: signal
  - override /prior: declared

analysis:
  budget: 200

system:
  name: chasing_cars
  requirements: [CC1, CC2, CC3, CC4, CC5, CCx] # any of these, or formulas over y1..y5 and d21..d54
  step: 0.01 # seconds; at most 0.02, since sparser samples invent failures of CC5
  threshold: 0.0
  smoothing: 0.05 # of the robustness that gives gradients, in metres

ev:
  signals:
    throttle: [0, 1]
    brake: [0, 1]
  duration: 100.0
  points: 20
