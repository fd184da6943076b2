# Hydra chooses among the options of these groups, and finds the user's own options and experiments.
# Each option's settings, with their defaults, are a class in a `settings.py`: see docs/reference.md.
defaults:
  - _self_
  - sampler: null
  - prior: null
  - ev: null
  - controller: null
  - system: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  output_subdir: null
  job:
    chdir: false
