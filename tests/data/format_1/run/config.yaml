system:
  name: function
  inputs: null
  low:
  - 0.0
  - 0.0
  high:
  - 1.0
  - 1.0
  constraints: null
  region: null
  threshold: 0.0
  timeout: null
  isolate: true
  vectorized: false
  backend: python
  batch: null
  kwargs: null
  cost: /project/model.py:cost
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
budget: 40
seed: 0
stop_after: null
time_limit: null
gate: false
start_from: null
workers: null
