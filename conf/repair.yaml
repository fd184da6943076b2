defaults:
  - config
  - _self_

source: null # the run or suite whose failures to repair; by default the newest run
tune: null # tune.NAME=[LOW,HIGH], or tune=[NAME,...] for a factor of 4 either way; by default the controller's gains
keep: null # how far a measure of nominal performance may move: keep.speed=-5%, keep.jerk=+0.2, keep.jerk=null
rounds: 3 # of tuning and searching again
effort: null # simulations for tuning in each round; by default 10 times the budget, and more for quick systems
fresh: null # draws from the prior that compare before and after; by default a fifth of the effort
out: null # the folder for the results; by default a new one in outputs/
