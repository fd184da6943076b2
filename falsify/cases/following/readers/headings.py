"""The headings of driving logs, and their units."""

import math

from falsify.readers.log import SECONDS
from falsify.readers.table import Column, Table

FOOT, GRAVITY = 0.3048, 9.80665
SPEED_UNITS = {"m/s": 1.0, "km/h": 1 / 3.6, "mph": 0.44704, "ft/s": FOOT}
"""What `prior.units` may say."""
PLATOON = range(1, 21)
"""OpenACC numbers the speed of each car, and the spacing behind it."""

# A heading without a unit gets the factor NaN, so that nothing can take it for SI.
_TIME = {"": math.nan} | SECONDS
_SPEED = {
    "": math.nan,
    **dict.fromkeys(["m_s", "mps", "ms"], 1.0),
    **dict.fromkeys(["km_h", "kmh", "kph", "kmph"], SPEED_UNITS["km/h"]),
    "mph": SPEED_UNITS["mph"],
    **dict.fromkeys(["ft_s", "fps"], FOOT),
}
_ACCEL = {"": math.nan, "g": GRAVITY} | {
    f"{length}{per}{square}": factor
    for length, factor in (("m", 1.0), ("ft", FOOT), ("f", FOOT))
    for per in ("_s", "ps")
    for square in ("2", "_2", "²", "_s")
}
UNITS = {"time": _TIME, "speed": _SPEED, "accel": _ACCEL, "id": {}}

_LEAD, _V, _A = "(lead|leader|leading|lv)", "(speed|velocity|vel|v)", "(acceleration|accel|acc|a)"
_ROLES = {
    "time": {
        "time": "time",
        "t": "t",
        "timestamp": "time_?stamp",
        "time_index": "time_?index",
        "frame_id": "frame_id",
        "frame": "frame",
    },
    "speed": {"lead_speed": f"{_LEAD}_?{_V}|{_V}_?{_LEAD}", "speed": _V},
    "accel": {"lead_accel": f"{_LEAD}_?{_A}|{_A}_?{_LEAD}", "accel": _A, "x_accel": "x_?acceleration"},
}
"""The name and pattern of each column that can play a role, the best first."""
_IDS = ("trajectory|traj|track", "vehicle|veh|car", "lead|leader|lv", "pair|case|segment", "run|trip|drive")
IDS = {f"the id of a {names.partition('|')[0]}": Column(f"({names})(_?id)?") for names in _IDS} | {
    # NGSIM gives one number to several cars, which the last two tell apart.
    name: Column(name)
    for name in ("id", "total_frames", "location")
}
NGSIM = {"v_vel", "frame_id"}
NGSIM_PAIRS = {"x_leader", "x_follower", "leader_length", "spacing", "dv"}
QUADRIS = {"v_c", "a_1", "a_2", "tau_1", "tau_2"}
EVERY_CAR = ["v_vel", *(f"speed{n}" for n in PLATOON)]
"""The speeds in NGSIM's export and in OpenACC, which single out no lead."""

COLUMNS = {
    **{name: Column(pattern, UNITS[role]) for role in _ROLES for name, pattern in _ROLES[role].items()},
    **{name: Column(name, _SPEED) for name in EVERY_CAR},
    **{name: Column(name) for name in sorted({*NGSIM_PAIRS, *QUADRIS, "weight"})},
    **{f"ivs{n}": Column(f"ivs{n}") for n in PLATOON},
    **IDS,
}


def column_for(table: Table, role: str) -> str | None:
    """The time, speed or acceleration: the column that the user named, or else the best that the table has."""
    return next((name for name in (f"prior.columns.{role}", *_ROLES[role]) if name in table.found), None)


def same_column(table: Table, name: str, other: str) -> bool:
    return other in table.found and table.found[name][0] == table.found[other][0]
