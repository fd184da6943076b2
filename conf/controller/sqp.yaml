name: sqp
