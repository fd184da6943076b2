name: fourier
terms: 3 # sinusoids in each of the two control signals
amplitude: [0.2, 1.0] # of each, in control limits
frequency: [0.3, 2.0] # rad/s
