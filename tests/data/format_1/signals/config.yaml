system:
  name: simulator
  inputs:
    gap:
      low: 20.0
      high: 40.0
    speed:
      low: 10.0
      high: 18.0
  low: null
  high: null
  constraints: null
  region: null
  threshold: 0.0
  timeout: null
  isolate: true
  vectorized: false
  backend: python
  batch: null
  kwargs: null
  simulate: /project/brake.py:simulate
  requirements:
    distance: always gap > 1
    early: always (time < 1 -> gap > 5)
  step: null
  smoothing: 0.05
controller: null
ev:
  name: constant
prior:
  name: declared
sampler:
  name: random
  chains: null
analysis:
  budget: 0
  scope: modes
  trials: 100
  dynamics_noise: 1.0
  placement_noise: 0.1
budget: 20
seed: 0
stop_after: null
time_limit: null
gate: false
start_from: null
workers: null
