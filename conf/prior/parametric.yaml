name: parametric
