name: mppi
