name: bounds
accel: [-7.0, 3.0] # the lead's hardest braking and most acceleration, in m/s^2
