"""Six closed loops that no search is tuned on. `PROBLEMS` has the settings of each, under its function's name."""

import math
import random

import numpy as np
from benchmarks.loops_tuning import GRAVITY, Signal, Trace, clip


def ship(turn: float, speed: float, period: float, bearing: float, wave: float, depth: float) -> Trace:
    """An autopilot changes course in a swell, which the hull may roll in time with. The depth does nothing."""
    step, time = 0.6, np.arange(200) * 0.6
    heading = yaw = rudder = roll = rate = phase = 0.0
    frequency, rolls = 2 * math.pi / period, []
    for _ in time:
        rolls.append(math.degrees(roll))
        angle = math.radians(bearing) - heading
        phase += step * (frequency - frequency**2 * speed * math.cos(angle) / GRAVITY)
        wanted = clip(1.5 * (math.radians(turn) - heading) - 12 * yaw, -0.5, 0.5)
        rudder += clip(wanted - rudder, -0.06 * step, 0.06 * step)
        yaw += step * (0.012 * speed * rudder - yaw) / 12
        heading += step * yaw
        slope = 0.02 * wave * math.sin(angle) * math.sin(phase)
        rate += step * (0.3 * (slope - math.sin(roll)) - 0.04 * rate + 0.02 * speed * yaw)
        roll += step * rate
    return {"time": time, "roll": rolls}


def maglev(setpoint: Signal, supply: Signal) -> Trace:
    """A ball follows a commanded gap, in mm, under a magnet whose coil is slow and saturates."""
    step, time = 0.005, np.arange(300) * 0.005
    gap, speed, current, integral = 10.0, 0.0, 1.0, 0.0
    errors, held = [], []
    for target, volts in zip(setpoint(time).tolist(), supply(time).tolist(), strict=True):
        error = gap - target
        integral += step * error
        wanted = (gap + 10) / 20 * (1 + 0.03 * error + 0.0013 * speed + 0.15 * integral)
        drive = clip(8 * wanted + 10 * (wanted - current), 0, volts)
        current += step * (drive - 8 * current) / 0.25
        speed += step * 1000 * GRAVITY * (1 - (20 * current / (gap + 10)) ** 2)
        gap = clip(gap + step * speed, 0, 40)
        errors.append(error)
        held.append(drive < volts)
    return {"time": time, "error": errors, "in_range": held}


def pull_up(
    stick: Signal, downdraught: Signal, speed: float, dive: float, bank: float, mass: float, squawk: float
) -> Trace:
    """The pilot flies (mode 0) until a system rolls level (1) and pulls up (2). The squawk does nothing."""
    step, time = 0.1, np.arange(200) * 0.1
    height, path, roll, load, mode = 900.0, -math.radians(dive), math.radians(bank), 1.0, 0
    rows, modes = [], []
    for push, sink in zip(stick(time).tolist(), downdraught(time).tolist(), strict=True):
        if mode == 0 and height + 4 * speed * math.sin(path) < 300:
            mode = 1
        if mode == 1 and abs(roll) < 0.5:
            mode = 2
        if mode == 2 and path > 0.1:
            mode = 0
        roll += step * (0.6 * push if mode == 0 else clip(-3 * roll, -1.2, 1.2))
        load += step * (min((1, 0.5, 5)[mode], speed**2 / (550 * mass)) - load) / 0.6
        path += step * GRAVITY * (load * math.cos(roll) - math.cos(path)) / speed
        speed -= step * (GRAVITY * math.sin(path) + 0.15 * load**2)
        height += step * (speed * math.sin(path) - sink)
        rows.append((height, load))
        modes.append(mode)
    heights, loads = np.array(rows).T
    return {"time": time, "height": heights, "load": loads, "mode": modes}


def robot_joint(command: Signal, inertia: float, backlash: float, friction: float, humidity: float) -> Trace:
    """A motor drives a link through a flexible gear with play, and then holds. The humidity does nothing."""
    step, time = 0.01, np.arange(300) * 0.01
    motor = motor_rate = link = link_rate = 0.0
    errors = []
    for now, asked in zip(time.tolist(), command(time).tolist(), strict=True):
        target = asked if now < 2 else 0.0
        twist = motor - link
        spring = 60 * (twist - clip(twist, -backlash, backlash))
        torque = clip(300 * (target - motor) - 14 * motor_rate, -40, 40)
        motor_rate += step * (torque - spring) / 0.3
        link_rate += step * (spring - friction * link_rate) / inertia
        motor += step * motor_rate
        link += step * link_rate
        errors.append(1000 * (link - target))
    return {"time": time, "error_mrad": errors}


def microgrid(
    pump: float,
    pump_at: float,
    cloud: float,
    cloud_at: float,
    cloud_for: float,
    handover_at: float,
    inertia: float,
    governor: float,
    tariff: float,
) -> Trace:
    """A diesel holds the frequency, with a battery that pauses for a handover. The tariff does nothing."""
    step, time = 0.2, np.arange(250) * 0.2
    deviation = diesel = integral = 0.0
    hertz, watts, islanded = [], [], []
    for now in time.tolist():
        inrush = pump * (1 + 2 * math.exp((pump_at - now) / 1.5)) if now > pump_at else 0.0
        shade = cloud * clip(min(now - cloud_at, cloud_at + cloud_for - now), 0, 1)
        battery = 0.0 if 0 < now - handover_at < 2 else clip(-0.3 * deviation, -0.2, 0.2)
        integral -= step * 0.04 * deviation
        diesel += step * (clip(integral - 0.2 * deviation, -0.5, 0.7) - diesel) / governor
        deviation += step * (25 * (diesel + battery - inrush - shade) - deviation) / (2 * inertia)
        hertz.append(50 + deviation)
        watts.append(1e5 * (0.5 + diesel))
        islanded.append(now > 5)
    return {"time": time, "hertz": hertz, "watts": watts, "islanded": islanded}


def reactor(feed: Signal, feed_temperature: Signal, fouling: float, level: float, seed: int) -> Trace:
    """An exothermic tank is cooled by a noisy thermometer. Time is in minutes. The level does nothing."""
    step, time, noise = 0.1, np.arange(200) * 0.1, random.Random(seed)
    reactant, kelvin, jacket, integral = 0.5, 350.0, 325.0, 0.0
    temperature = []
    for strength, inflow in zip(feed(time).tolist(), feed_temperature(time).tolist(), strict=True):
        error = kelvin + noise.gauss(0, 0.7) - 350
        integral += step * error
        jacket += step * (clip(325 - 2 * error - 0.5 * integral, 305, 350) - jacket) / 0.6
        reacted = reactant * (1 - math.exp(-step * 0.5 * math.exp(5500 * (1 / 350 - 1 / kelvin))))
        reactant += step * 0.5 * (strength - reactant) - reacted
        kelvin += 100 * reacted + step * (0.5 * (inflow - kelvin) + (1 - fouling) * (jacket - kelvin))
        temperature.append(kelvin)
    return {"time": time, "kelvin": temperature}


PROBLEMS = {
    "ship": {
        "system.requirements": "'always[80,119] abs(roll) < 26'",
        "system.inputs": "{turn:[-60,60],speed:[4,12],period:[5,16],bearing:[0,360],wave:[0.5,2],depth:[50,900]}",
    },
    "maglev": {
        "system.requirements": "'always (in_range -> eventually[0,0.15] always[0,0.04] abs(error) < 8.2)'",
        "ev": "signal",
        "ev.signals": "{setpoint:{low:7,high:13,points:10},supply:{low:11,high:14,points:4}}",
        "ev.duration": "1.5",
    },
    "pull_up": {
        "system.requirements": "'always (mode == 2 -> (height > 85 and load < 7))'",
        "system.inputs": "{speed:[150,230],dive:[5,30],bank:[-60,60],mass:[9,13],squawk:[0,7777]}",
        "ev": "signal",
        "ev.signals": "{stick:[-1,1],downdraught:[-10,10]}",
        "ev.duration": "20",
        "ev.points": "7",
    },
    "robot_joint": {
        "system.requirements": "'eventually[2,2.4] always[0,0.5] abs(error_mrad) < 530'",
        "system.inputs": "{inertia:[0.3,1],backlash:[0,0.02],friction:[0.5,1],humidity:[10,90]}",
        "ev": "signal",
        "ev.signals": "{command:[-0.2,0.2]}",
        "ev.duration": "2",
        "ev.points": "10",
        "ev.interpolation": "linear",
    },
    "microgrid": {
        "system.requirements": "'always (islanded -> (hertz > 48.53 and watts < 125000))'",
        "system.inputs": "{pump:[0.05,0.1],pump_at:[5,45],cloud:[0.1,0.2],cloud_at:[5,45],cloud_for:[2,10],"
        "handover_at:[5,45],inertia:[3,5],governor:[0.6,1.2],tariff:[0.1,0.4]}",
    },
    "reactor": {
        "system.requirements": "'always kelvin < 356.8'",
        "system.inputs": "{fouling:[0,0.15],level:[0.6,0.9]}",
        "ev": "signal",
        "ev.signals": "{feed:{distribution:norm,loc:1,scale:0.08},"
        "feed_temperature:{distribution:norm,loc:350,scale:4}}",
        "ev.duration": "20",
        "ev.points": "14",
    },
}
