defaults:
  - config
  - _self_

source: null # a run folder or a suite; by default the newest run
out: null # the folder for the results; by default a new one in outputs/
