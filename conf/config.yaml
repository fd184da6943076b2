# Later groups choose the defaults of earlier ones: a system brings its controller and EV, an EV its prior.
defaults:
  - _self_
  - sampler: auto
  - prior: uniform
  - ev: static
  - controller: null
  - system: mppi
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

config: null # a YAML file of settings, by default falsify.yaml; the command line wins over it
budget: 1000 # simulations that the search may spend
seed: 0
stop_after: null # end at this many failures
time_limit: null # end after this many seconds of searching
gate: false # exit with status 1 if a failure is found
start_from: null # a run with fewer obstacles, whose failures start this search
workers: null # simulations at once; by default all cores for compiled systems, and one for your own code
out: null # the run folder; by default a new one in outputs/
resume: false # carry on in `out`, by default the newest run; a larger budget extends a finished run
report: full # or brief, as in a sweep's jobs: a page without pictures, and one line in the terminal

analysis:
  budget: 0 # simulations spent afterwards on classifying failures
  scope: modes # classify the typical member of each mode, or also all `distinct` failures
  trials: 100 # fresh seeds behind each likelihood
  dynamics_noise: 1.0 # strength of the disturbances to the dynamics
  placement_noise: 0.1 # error in placing an obstacle: a standard deviation, in obstacle radii

dask: # runs your own system's simulations on many machines
  scheduler: null # the address that `dask scheduler` prints: tcp://HOST:PORT
  upload: [] # data files and folders that your code reads; the code itself is sent anyway
  wait: 60.0 # seconds to wait while the scheduler has no worker

hydra:
  output_subdir: null
  job:
    chdir: false
