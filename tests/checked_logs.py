"""Judging one log, without the command around it."""

import numpy as np

from falsify.logs.checker import Checker
from falsify.logs.discovery import Entry
from falsify.logs.settings import CheckOptions


def verdict(path, formula, **settings):
    options, entry = CheckOptions(logs=path, system={"requirements": formula}, **settings), Entry("log", path)
    return Checker(options, [entry])(entry)[0].verdicts["R1"]


def as_csv(**columns):
    """None is an empty cell."""
    rows = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
    lines = (",".join("" if cell is None else str(cell) for cell in row) for row in [columns, *rows])
    return "".join(f"{line}\n" for line in lines)


def of_text(folder, text, formula, **settings):
    (path := folder / "log.csv").write_bytes(text.encode())
    return verdict(path, formula, **settings)
