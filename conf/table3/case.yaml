# @package _global_
# Parashar et al. (2024), Table III: MPPI on one bend of the oval. The default racer hardly ever
# crashes, so this one minds obstacles just little enough for brute force to fail as often as in the paper.
budget: 250
system:
  section: [5, 26]
  requirements:
    progress: null # the paper counts crashes alone
controller:
  crash_weight: 0.042
ev:
  radius: 0.7
analysis:
  budget: 0
