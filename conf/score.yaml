defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

source: ??? # one folder that `falsify deploy` wrote, such as exports/failure_12
log: ??? # a CSV file of time, x and y in the map's frame, and the heading if it was logged
began: null # the log's time at which the car set off; by default found from its motion
point: null # of the car, in the log: centre, rear_axle, front_axle, front_bumper, or m ahead of the centre; by default found from its start
tolerance: 0.02 # m: a miss by less than this is undecided, since a real car stops at what it hits
gate: false # exit with status 1 if the log fails, and 3 if it is undecided
out: null # the folder for the results; by default a new one in outputs/

hydra:
  output_subdir: null
  job:
    chdir: false
