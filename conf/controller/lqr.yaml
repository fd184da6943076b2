# The weights of the squared errors and controls, in SI units.
name: lqr
lateral_weight: 1.0
heading_weight: 1.0
steer_weight: 1.0
lag_weight: 1.0 # on the distance behind or ahead of the reference
speed_weight: 1.0
accel_weight: 1.0
