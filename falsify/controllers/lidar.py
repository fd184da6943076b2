"""The settings of a controller that asks `system=mppi` for a scan."""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat

from falsify.core.arrays import Array
from falsify.core.section import Choice


class LidarConfig(Choice):
    beams: Annotated[int, Field(ge=0, le=4096)]
    field_of_view: Annotated[float, Field(gt=0, le=2 * np.pi)]
    range: PositiveFloat | None

    def angles(self) -> Array:
        """From right to left, relative to the heading."""
        return np.linspace(-self.field_of_view / 2, self.field_of_view / 2, self.beams)
