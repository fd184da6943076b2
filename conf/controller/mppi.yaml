name: mppi
samples: 256 # rollouts per step
horizon: 20 # steps ahead
temperature: 3.0 # rollouts are weighted by exp(-cost / temperature)
steer_noise: 0.8 # as a share of the steering angle that would saturate the tyres
accel_noise: 0.2 # as a share of the vehicle's limit
track_weight: 3.0 # on the squared offset from the line, in half-widths of the track
speed_weight: 100.0 # on the squared speed error, in top speeds
slip_weight: 30.0 # on the squared sideways speed, in top speeds
crash_weight: 30.0 # on the squared intrusion into the margin of an edge or obstacle, in margins
margin: 0.6 # in vehicle widths
