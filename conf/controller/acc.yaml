# Adaptive cruise control with emergency braking. Decelerations are positive, in m/s^2.
name: acc
set_speed: 35.0 # m/s
time_gap: 1.5 # s
standstill_gap: 3.0 # m
gap_gain: 0.2 # 1/s^2
speed_gain: 0.7 # 1/s
comfort_brake: 3.5 # the most that cruise control brakes
partial_trigger: 4.0 # partial braking starts when this much is needed to avoid the lead
partial_brake: 5.5
full_trigger: 6.0 # full braking starts when this much is needed
