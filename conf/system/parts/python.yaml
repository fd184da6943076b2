# @package system
kwargs: null # more keyword arguments for the function, such as the gains that `falsify repair` may tune
vectorized: false # whether the function takes many scenarios at once, along the first axis
backend: python # jax compiles the function and gives gradients
batch: null # the most scenarios in one vectorised call; with JAX, the number that are compiled together
