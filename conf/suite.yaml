defaults:
  - config
  - _self_

source: null # a run folder; by default the newest run
count: 50 # the most failures to keep: the worst, and then those least like the ones kept
ids: null # or keep just these scenarios, passes included: [12,40]
probes: 8 # more simulations of each, with its last bits changed, to find the marginal ones
out: null # the suite's folder; by default a new one in outputs/
