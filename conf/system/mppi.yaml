# @package _global_
# A car races on a track with obstacles, or with an opponent (ev=sequence).
defaults:
  - override /controller: mppi
  - override /ev: static

budget: 500
analysis:
  budget: 4000

system:
  name: mppi
  track: null # a centre line, AutoRally costmap or map YAML; by default the built-in oval
  track_width: null # m, from edge to edge, for a line that has no widths
  direction: null # clockwise or counter-clockwise; by default that of the table, or of a line beside the map
  reverse: false # drive the other way round
  origin_yaw: null # of a map: applied or ignored; by default as a line beside it shows, else applied
  section: null # [from, to] in m along the lap, to place obstacles only there
  vehicle: null # f1tenth, autorally or full_size; by default from the file's format, else the track's width
  speed: null # m/s on the straights; by default the vehicle's
  steps: 100 # of the controller in one scenario
  dt: 0.05 # s between them
  threshold: 0.0 # the cost is minus the least clearance in m: at -0.1, passing within 0.1 m fails
  requirements: # add one with system.requirements.NAME=FORMULA, or remove one with NAME=null
    no_collision: always clearance >= -threshold
    on_track: always edge_clearance >= -threshold
    progress: always eventually[0,1] speed > 0.2 * planned_speed
  guide: nearest # gradients pull the nearest obstacle onto the car's path, or `all` of them
