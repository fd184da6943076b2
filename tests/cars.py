"""A racer that crashes, and answers for two cars in a lane that owe nothing to the product's simulator."""

import numpy as np

RECKLESS = ("system=mppi", "controller.crash_weight=0.05")
"""It hits an obstacle in about a tenth of draws. The default racer fails too seldom for a small budget."""


def closing(ego, lead, ego_brake, lead_brake, delay):
    """The most that the gap closes when both brake fully, in continuous time."""
    ego, lead, t = np.asarray(ego)[..., None], np.asarray(lead)[..., None], np.linspace(0, 12, 1201)
    ego_time, lead_time = np.clip(t - delay, 0, ego / ego_brake), np.minimum(t, lead / lead_brake)
    driven = ego * (np.minimum(t, delay) + ego_time) - ego_brake * ego_time**2 / 2
    return (driven - lead * lead_time + lead_brake * lead_time**2 / 2).max(axis=-1)


def replay(x0, dt, ego_accel, lead_accel, parts=20):
    """The least gaps (n,) and both cars' speeds, by the trapezoid rule on finer steps."""
    ego, lead = (
        np.cumsum(np.column_stack([x0[:, n], np.repeat(accel, parts, axis=1) * dt / parts]), axis=1)
        for n, accel in ((1, ego_accel), (2, lead_accel))
    )
    opening = lead - ego
    gaps = np.cumsum(np.column_stack([x0[:, 0], (opening[:, 1:] + opening[:, :-1]) * dt / parts / 2]), axis=1)
    return gaps.min(axis=1), ego, lead


def trips(count=8, rows=600, hardest=1.5):
    """Times (rows,) and speeds (count, rows) that swing between 5 and 25 m/s at up to `hardest` m/s^2."""
    time = np.arange(rows) / 10
    rate = hardest / 10 * np.linspace(0.6, 1, count)[:, None]
    return time, 15 + 10 * np.sin(rate * time + np.arange(count)[:, None])
