"""Six closed loops that a search may be tuned on. `PROBLEMS` has the settings of each, under its function's name."""

import math
import random
from collections.abc import Callable
from typing import Any

import numpy as np

Signal = Callable[[np.ndarray], np.ndarray]
Trace = dict[str, Any]
GRAVITY = 9.81


def clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


def quadrotor(gust: Signal, updraught: Signal, mass: float, motor_lag: float, heading: float) -> Trace:
    """Hovers 2 m up beside a wall, with limited tilt and thrust. The heading does nothing."""
    step, time = 0.08, np.arange(150) * 0.08
    x = vx = vz = tilt = 0.0
    z, thrust, rows = 2.0, mass * GRAVITY, []
    for wind, rise in zip(gust(time).tolist(), updraught(time).tolist(), strict=True):
        rows.append((x, z))
        wanted = clip(mass * (GRAVITY + 4 * (2 - z) - 3 * vz), 0, 17)
        thrust += step * (wanted - thrust) / motor_lag
        tilt += step * (clip(-0.3 * x - 0.2 * vx, -0.4, 0.4) - tilt) / (0.15 + motor_lag)
        drag = 0.05 * math.hypot(wind - vx, rise - vz)
        vx += step * (thrust * math.sin(tilt) + drag * (wind - vx)) / mass
        vz += step * ((thrust * math.cos(tilt) + drag * (rise - vz)) / mass - GRAVITY)
        x += step * vx
        z += step * vz
    drift, height = np.array(rows).T
    return {"time": time, "drift": drift, "height": height}


def crane(rope: float, ramp: float, move: float, pause: float, hoist: float, load: float) -> Trace:
    """The trolley makes two moves while hoisting, and weakly damps the sway. The load does nothing."""
    step, time = 0.2, np.arange(200) * 0.2
    angle = rate = speed = 0.0
    sway = []
    for now in time.tolist():
        sway.append(math.degrees(angle))
        moving = now < move or move + pause < now < 2 * move + pause
        accel = clip((moving + 1.5 * angle - speed) / step, -1 / ramp, 1 / ramp)
        length = rope - hoist * min(now / 20, 1)
        speed += step * accel
        rate -= step * ((GRAVITY * math.sin(angle) + accel * math.cos(angle)) / length + 0.02 * rate)
        angle += step * rate
    return {"time": time, "sway": sway}


def water_heater(draw: Signal, inlet: Signal) -> Trace:
    """A thermostat with hysteresis and a slow sensor, whose burner must rest between burns. Time is in minutes."""
    step, time = 0.5, np.arange(240) * 0.5
    water = sensed = 60.0
    burning, heat, rested = False, 0.0, 10.0
    temperature, burner = [], []
    for flow, cold in zip(draw(time).tolist(), inlet(time).tolist(), strict=True):
        burning = sensed < 63 if burning else sensed < 57 and rested >= 10
        rested = 0.0 if burning else rested + step
        heat += step * (2.6 * burning - heat) / 2
        water += step * (heat - flow * (water - cold) / 150 - 0.002 * (water - 20))
        sensed += step * (water - sensed) / 3
        temperature.append(water)
        burner.append(burning)
    return {"time": time, "temperature": temperature, "burner": burner}


def glucose_pump(
    lunch: float,
    snack: float,
    snack_at: float,
    miscount: float,
    run_at: float,
    effort: float,
    sensitivity: float,
    absorption: float,
    battery: float,
    seed: int,
) -> Trace:
    """A minimal model with meal boluses and a noisy sensor. Time is in minutes. The battery does nothing."""
    step, time, noise = 4.0, np.arange(150) * 4.0, random.Random(seed)
    sugar, stomach, gut, depot, insulin, error = 120.0, lunch, 0.0, miscount * lunch / 12, 0.0, 0.0
    glucose = []
    for now in time.tolist():
        glucose.append(sugar)
        if now <= snack_at < now + step:
            stomach, depot = stomach + snack, depot + miscount * snack / 12
        error = 0.9 * error + noise.gauss(0, 4)
        dose = clip(0.0004 * (sugar + error - 120), -0.012, 0.05)
        exercise = effort * math.exp(-(((now - run_at) / 30) ** 2))
        depot += step * (dose - depot / 50)
        insulin += step * (depot - insulin) / 50
        stomach -= step * stomach / absorption
        gut += step * (stomach - gut) / absorption
        uptake = sensitivity * insulin * (1 + 2 * exercise) * sugar / 170
        sugar += step * (3.2 * gut / absorption - uptake + 0.006 * (120 - sugar))
    return {"time": time, "glucose": glucose}


def lane_keeping(curvature: Signal, speed: float, delay: float, wipers: float) -> Trace:
    """Steers by a late camera, and hands over once the road's pull is too strong. The wipers do nothing."""
    step, time = 0.1, np.arange(200) * 0.1
    late, part = divmod(delay / step, 1)
    offset = heading = turn = 0.0
    active = True
    commands, offsets, accels, engaged = [0.0] * (int(late) + 1), [], [], []
    for bend in curvature(time).tolist():
        commands.append(bend - (1.2 * offset + 1.5 * speed * heading) / speed**2)
        command = (1 - part) * commands[-1 - int(late)] + part * commands[-2 - int(late)]
        turn += step * (command - turn) / 0.2
        heading += step * speed * (turn - bend)
        offset += step * speed * heading
        offsets.append(offset)
        accels.append(speed**2 * turn)
        active = active and abs(speed**2 * bend) < 1.5
        engaged.append(active)
    return {"time": time, "offset": offsets, "lateral_accel": accels, "engaged": engaged}


def charger(
    charge: float, ambient: float, wear: float, load: float, load_at: float, load_for: float, cable: float
) -> Trace:
    """Constant current (mode 1), then constant voltage (2), while a load comes and goes. The cable does nothing."""
    step, time = 1.0, np.arange(240) * 1.0
    mode, supply, polarisation, cell = 1, 2.0, 0.0, ambient
    modes, millivolts, temperature = [], [], []
    for now in time.tolist():
        drawn = load * clip(min(now - load_at, load_at + load_for - now) / 2, 0, 1)
        current = supply - drawn
        resistance = 0.04 * wear * math.exp((25 - cell) / 80)
        volts = 3.4 + 0.8 * charge + polarisation + resistance * current
        mode = 2 if volts >= 4.2 else mode
        supply = clip(supply + step * 2 * (4.2 - volts), 0, 2) if mode == 2 else 2.0
        charge += step * current / 900
        polarisation += step * (0.02 * current - polarisation) / 15
        cell += step * (1.2 * resistance * current**2 - (cell - ambient) / 60)
        modes.append(mode)
        millivolts.append(1000 * volts)
        temperature.append(cell)
    return {"time": time, "mode": modes, "millivolts": millivolts, "temperature": temperature}


PROBLEMS = {
    "quadrotor": {
        "system.requirements": "'always (drift < 4.1 and height > 0.2)'",
        "system.inputs": "{mass:[1,1.4],motor_lag:[0.1,0.2],heading:[0,360]}",
        "ev": "signal",
        "ev.signals": "{gust:{distribution:norm,scale:3},updraught:{distribution:norm,scale:1}}",
        "ev.duration": "12",
        "ev.points": "8",
    },
    "crane": {
        "system.requirements": "'always[30,39] abs(sway) < 6.3'",
        "system.inputs": "{rope:[6,25],ramp:[1.5,4],move:[2,10],pause:[1,8],hoist:[-3,3],load:[1,20]}",
    },
    "water_heater": {
        "system.requirements": "'always (burner -> eventually[0,15] temperature > 46.2)'",
        "ev": "signal",
        "ev.signals": "{draw:{low:0,high:9,points:12},inlet:{low:5,high:20,points:3}}",
        "ev.duration": "120",
    },
    "glucose_pump": {
        "system.requirements": "'always glucose > 42'",
        "system.inputs": "{lunch:[30,90],snack:[0,40],snack_at:[30,400],miscount:[0.7,1.2],run_at:[0,600],"
        "effort:[0,1],sensitivity:[0.7,1.2],absorption:[20,50],battery:[10,100]}",
    },
    "lane_keeping": {
        "system.requirements": "'always (engaged -> (abs(offset) < 0.565 and abs(lateral_accel) < 9))'",
        "system.inputs": "{speed:[20,30],delay:[0.1,0.25],wipers:[0,3]}",
        "ev": "signal",
        "ev.signals": "{curvature:[-0.003,0.003]}",
        "ev.duration": "20",
        "ev.points": "24",
        "ev.interpolation": "linear",
    },
    "charger": {
        "system.requirements": "'always (mode == 2 -> (millivolts < 4288 and temperature < 60))'",
        "system.inputs": "{charge:[0.3,0.8],ambient:[0,40],wear:[1,1.5],load:[0,1.5],load_at:[0,200],"
        "load_for:[4,40],cable:[0.5,3]}",
    },
}
