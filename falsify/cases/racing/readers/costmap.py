"""An AutoRally costmap, whose channel0 is 0 on the centre line and 1 on the edge."""

from pathlib import Path

import numpy as np

from falsify.cases.racing.readers.lane import MAX_CELLS, RESOLUTIONS, Grid
from falsify.core.errors import InputError
from falsify.readers.files import read_array
from falsify.readers.lines import FARTHEST

SIZES = {"xBounds": 2, "yBounds": 2, "pixelsPerMeter": 1}
ROUNDING = 1e-3  # how far below 0 a cost may lie


def read_costmap(path: Path) -> Grid:
    arrays = {name: read_array(path, name) for name in (*SIZES, "channel0")}
    for name, size in SIZES.items():
        if arrays[name].size != size or not np.all(np.abs(arrays[name]) < FARTHEST):
            raise InputError(f"{path}: {name} must hold {size} finite number(s).")
    x, y, (scale,) = (arrays[name].astype(np.float32).ravel() for name in SIZES)
    if not 1 / RESOLUTIONS[1] <= scale <= 1 / RESOLUTIONS[0]:
        raise InputError(
            f"{path}: pixelsPerMeter must be from {1 / RESOLUTIONS[1]:g} to {1 / RESOLUTIONS[0]:g}, "
            f"got {scale:g}."
        )
    # Truncated in float32, as AutoRally does.
    rows, columns = int((y[1] - y[0]) * scale), int((x[1] - x[0]) * scale)
    cost = arrays["channel0"]
    if min(rows, columns) < 1 or cost.shape not in [(rows * columns,), (rows, columns)]:
        raise InputError(
            f"{path}: the bounds and pixelsPerMeter give {rows} rows of {columns} cells, "
            f"but channel0 has shape {cost.shape}. Give each bound as [min, max], in whole metres."
        )
    if cost.size > MAX_CELLS:
        raise InputError(f"{path} is over the limit of {MAX_CELLS:,} cells. Lower its pixelsPerMeter.")
    if not np.all(cost > -ROUNDING):
        raise InputError(
            f"{path}: channel0 has NaN or negative values. It must be 0 on the centre line, 1 on the edge."
        )
    cost = np.minimum(cost.reshape(rows, columns), 1).astype(np.float32)
    return Grid(path, cost < 1, cost >= 1, 1 / float(scale), (float(x[0]), float(y[0]), 0.0), cost)
