# @package _global_
# Parashar et al. (2024), Table I: path tracking. The amplitudes make brute force fail as often as in the paper.
budget: 1000
prior:
  amplitude: [1.2, 2.0]
sampler:
  chains: 10
analysis:
  budget: 0
