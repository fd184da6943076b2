# Tests that are hard but provably avoidable, for system=acc. `budget` is their number.
name: game
band: [0.5, 5.0] # m: the room that the best ego has left. Its thirds are the hard, medium and easy tests.
closing: 2.0 # m: the gap must close by this much even for the best ego
