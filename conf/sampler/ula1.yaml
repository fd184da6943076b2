name: ula1
chains: 10
beta: 8.0 # inverse temperature: the energy of falling short of failure by one spread of the cost
step_size: null # in whitened coordinates; by default fitted to the first gradients
scale: null # the cost's spread; by default fitted to the first evaluations
patience: 12 # steps without a failure before a chain starts afresh; null for never
