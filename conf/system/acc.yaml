# @package _global_
# A car follows another in one lane.
defaults:
  - override /controller: acc
  - override /ev: signal
  - override /prior: svdd

system:
  name: acc
  threshold: 0.0 # on minus the least gap: -2 makes a gap under 2 m a failure
  requirements: # add one with system.requirements.NAME=FORMULA, or remove one with NAME=null
    no_collision: always gap >= -threshold
  accel: [-8.0, 2.0] # the ego's hardest braking and most acceleration, in m/s^2
  delay: 0.3 # s from a command to its effect; until the first takes effect, the ego keeps its speed
  dt: 0.1 # s
  top_speed: 35.0 # m/s, of the lead and of the ego at the start
  max_gap: 100.0 # m at the start
  nodes: 161 # of the game's grid along each speed
