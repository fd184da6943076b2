name: normal
mean: ??? # one number for each input
std: 1.0 # one number for all inputs, or one for each
