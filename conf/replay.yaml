defaults:
  - config
  - _self_

source: null # a run folder or a suite; by default the newest run
ids: null # replay only these scenarios, by their ids in failures.csv: [12,40]
baseline: null # an earlier replay's replay.csv, to tell fixed, still failing and newly failing apart
fail_on: any # exit with status 1 on any failure, or only on those that are `new` since the baseline
marginal: count # or skip: failures that rounding could flip then never trip the gate
trials: 60 # of a scenario before it counts as a pass, if the system does not repeat its results
out: null # the folder for the results; by default a new one in outputs/
