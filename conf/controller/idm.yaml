# The intelligent driver model.
name: idm
set_speed: 35.0 # m/s
time_gap: 1.5 # s
standstill_gap: 2.0 # m
accel: 1.4 # m/s^2
comfort_brake: 2.0 # m/s^2; it brakes harder when it must
