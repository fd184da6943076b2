name: npo
draw: uniform # on the region; or `projected` from its box as in the paper, which puts most on the edge
training_steps: 500
