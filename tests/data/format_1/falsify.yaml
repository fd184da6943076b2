system:
  name: simulator
  simulate: brake.py:simulate
  inputs: {gap: [20, 40], speed: [10, 18]}
  requirements:
    distance: always gap > 1
    early: always (time < 1 -> gap > 5)
