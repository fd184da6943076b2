name: piecewise
