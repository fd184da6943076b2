system:
  name: mppi
  track: null
  track_width: null
  reverse: false
  section: null
  vehicle: null
  speed: null
  steps: 100
  dt: 0.05
  threshold: 0.0
  guide: nearest
controller:
  name: mppi
  samples: 256
  horizon: 20
  temperature: 3.0
  steer_noise: 0.8
  accel_noise: 0.2
  track_weight: 3.0
  speed_weight: 100.0
  slip_weight: 30.0
  crash_weight: 300.0
  margin: 0.6
ev:
  name: static
  count: 2
  radius: null
prior:
  name: npo
  draw: uniform
  training_steps: 500
sampler:
  name: random
  chains: null
analysis:
  budget: 0
  scope: modes
  trials: 100
  dynamics_noise: 1.0
  placement_noise: 0.1
budget: 8
seed: 0
stop_after: null
time_limit: null
gate: true
start_from: null
workers: null
