# @package _global_
# Parashar et al. (2024), Table III: MPPI on one bend of the oval. The obstacles' size makes brute force I fail as often as in the paper.
budget: 250
system:
  section: [5, 26]
  requirements:
    progress: null # the paper counts crashes alone
ev:
  radius: 0.7
sampler:
  chains: 5
analysis:
  budget: 0
