name: follow_the_gap
beams: 128
field_of_view: 3.14 # rad
range: null # m; by default 5 track widths
bubble: 1.3 # the room kept to each side of the car's axis, in vehicle widths
lookahead: 0.4 # the time in which it turns into the gap, in seconds
grip: 0.5 # the share of the tyres' friction that it plans to use
