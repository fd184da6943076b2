"""A ROS or F1Tenth map: a YAML file and the image that it names."""

import io
import logging
import os
from functools import lru_cache
from pathlib import Path

import numpy as np
import yaml
from PIL import Image
from pydantic import BaseModel, Field, ValidationError

from falsify.cases.racing.readers.lane import MAX_CELLS, RESOLUTIONS, Grid
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.readers.files import read_bytes, read_text

MAX_YAML_LENGTH = 10_000
UNKNOWN_GREY = 205  # what map_saver writes for a cell that was never seen

log = logging.getLogger(__name__)


class MapFile(BaseModel, allow_inf_nan=False):
    image: str = Field(pattern=r"^[^\x00]+$")
    resolution: float = Field(ge=RESOLUTIONS[0], le=RESOLUTIONS[1])
    origin: tuple[float, float, float]
    negate: bool = False
    occupied_thresh: float = Field(0.65, ge=0, le=1)
    free_thresh: float = Field(0.196, ge=0, le=1)
    mode: str = Field("trinary", pattern="(?i)^(trinary|scale|raw)$")


def read_ros_map(path: Path) -> Grid:
    spec = _read_yaml(path)
    grey = _read_image(_image_of(path, spec))[::-1]
    if spec.mode.lower() == "raw":
        occupancy = np.where(grey <= 100, grey / 100, np.nan)
    else:
        occupancy = grey / 255 if spec.negate else 1 - grey / 255
        # ROS 2 saves maps with a free_thresh of 0.25, under which its own grey for unknown would be free.
        if not spec.negate and np.any(grey > UNKNOWN_GREY):
            occupancy[grey == UNKNOWN_GREY] = np.nan
    occupied = occupancy > spec.occupied_thresh
    return Grid(path, (occupancy < spec.free_thresh) & ~occupied, occupied, spec.resolution, spec.origin)


@lru_cache(maxsize=1)
def _warn_once(message: str) -> None:
    """A race may read its map twice."""
    log.warning("%s", message)


def _image_of(path: Path, spec: MapFile) -> Path:
    """The F1Tenth gym ignores `image`, for the YAML file's namesake, so a copied map may name one that is gone."""
    named = path.parent / spec.image
    namesakes = (path.with_suffix(suffix) for suffix in (named.suffix, ".png", ".pgm") if suffix)
    if os.path.lexists(named) or not (namesake := next(filter(os.path.isfile, namesakes), None)):
        return named
    _warn_once(
        f"{path} names {spec.image}, which is not there. As in the F1Tenth gym, {namesake.name} is used."
    )
    return namesake


def _read_yaml(path: Path) -> MapFile:
    text = read_text(path)
    needs = "A map's YAML file gives image, resolution in metres per pixel, and origin as [x, y, yaw]."
    if len(text) > MAX_YAML_LENGTH:
        raise InputError(f"{path} is over the limit of {MAX_YAML_LENGTH:,} characters. {needs}")
    try:
        root = yaml.compose(text, yaml.BaseLoader)
        if not isinstance(root, yaml.MappingNode):
            raise InputError(f"{path}: no keys and values. {needs}")
        keys = [key.value.lower() for key, _ in root.value if isinstance(key, yaml.ScalarNode)]
        if repeated := [key for key in MapFile.model_fields if keys.count(key) > 1]:
            raise InputError(f"{path} gives {repeated[0]} twice. Remove one.")
        # The base loader leaves every value as text for the model, and expands no merge keys.
        return MapFile(**{key.lower(): value for key, value in yaml.load(text, yaml.BaseLoader).items()})
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML. {needs}") from error
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}: {first['loc'][0]}: {first['msg'].lower()}. {needs}") from error


def _read_image(path: Path) -> Array:
    """Shades from 0 to 255, as the mean of the colours; NaN where transparent."""
    too_large = f"{path} is over the limit of {MAX_CELLS:,} pixels. Crop it, or lower its resolution."
    try:
        image = Image.open(io.BytesIO(read_bytes(path)), formats=["PNG", "PPM", "BMP", "JPEG"])
        if image.width * image.height > MAX_CELLS:
            raise InputError(too_large)
        if image.mode.startswith("I"):  # 16 bits, which a conversion would clip
            return np.asarray(image, np.float32) / 257
        colours = np.asarray(image.convert("RGBA"))
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{path} is damaged or not an image. Save the map as PNG or PGM.") from error
    grey = (colours[..., 0].astype(np.float32) + colours[..., 1] + colours[..., 2]) / 3
    grey[colours[..., 3] < 128] = np.nan
    return grey
