# @package _global_
# Parashar et al. (2024), Table I: path tracking. The amplitudes make brute force fail as often as in the paper.
budget: 1000
prior:
  amplitude: [0.8, 1.5]
analysis:
  budget: 0
