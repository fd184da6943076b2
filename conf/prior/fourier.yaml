name: fourier
terms: 3 # sinusoids in each of the two control signals
amplitude: [0.1, 0.9] # of each, in control limits
frequency: [0.4, 1.5] # rad/s
