"""A baseline: the replay.csv of an earlier replay."""

from pathlib import Path

from falsify.core.errors import InputError
from falsify.readers.table import Column, read_table

_COLUMNS = {name: Column(name) for name in ("id", "failed", "checksum")}


def read_baseline(path: Path) -> dict[tuple[int, int], bool]:
    """Whether each scenario failed, by its id and checksum."""
    path = path / "replay.csv" if path.is_dir() else path
    table = read_table(path, _COLUMNS)
    if missing := sorted(_COLUMNS.keys() - table.found.keys()):
        raise InputError(
            f"baseline={path} has no column '{missing[0]}'. Name an earlier replay's replay.csv."
        )
    baseline: dict[tuple[int, int], bool] = {}
    for row, (number, failed, checksum) in enumerate(zip(*map(table.numbers, _COLUMNS), strict=True)):
        if failed not in (0, 1) or number % 1 or checksum % 1:
            raise table.error(row, "id and checksum must be whole, and failed 0 or 1.")
        if baseline.setdefault((int(number), int(checksum)), bool(failed)) != failed:
            raise table.error(row, f"an earlier line has another verdict for id {number:.0f}.")
    return baseline
