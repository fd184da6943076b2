defaults:
  - config
  - _self_

source: null # a run folder; by default the newest
target: null # f1tenth, autorally or openscenario; by default the one that suits the run
count: 5 # failures to export, each with a control that passes
select: likely # avoidable, likely to recur, and spread over the modes; or `worst`, by their cost in the run
mode: null # only failures of this mode
type: null # only Type-1 or Type-2 failures
ids: null # these failures, such as [12,40], in place of `count` and `select`
likelihood: null # the least share of noisy trials that must fail; by default 0.5 for `likely`, else any
trials: 40 # noisy simulations on the target behind each likelihood
floor: null # [LENGTH,WIDTH] of the lab's floor in m: scenarios shrink until they fit
scale: null # of all lengths; by default it follows from the vehicles and the floor
location: null # where `out` will lie on the machine that runs ROS, if it will be moved or mounted
out: null # the folder for the exports; by default a new one in outputs/
