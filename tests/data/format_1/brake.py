def simulate(gap, speed, braking=4.0):
    time = [0.5 * step for step in range(11)]
    moving = [min(now, speed / braking) for now in time]
    return {"time": time, "gap": [gap - speed * t + braking * t * t / 2 for t in moving]}
