# @package _global_
# Parashar et al. (2024), Table II: the SQP. The threshold makes brute force I fail as often as in the paper.
budget: 600
system:
  threshold: 0.65
analysis:
  budget: 0
