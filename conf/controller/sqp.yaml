name: sqp
control_weight: 0.05  # cost of the squared controls, against 1 for the squared distance from the reference
tolerance: 1.0e-8  # largest constraint violation [m] and optimality residual of a converged plan
max_iterations: 200  # QP subproblems allowed from each of the three starting guesses
