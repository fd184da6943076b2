# Each parameter is uniform; sizes are the greatest of either sign, in control limits.
name: parametric
bend: 0.3 # constant steering
slalom: 1.2 # the amplitude of one sinusoid of steering
frequency: [0.4, 1.5] # of the slalom, in rad/s
ramp: 0.3 # constant acceleration
