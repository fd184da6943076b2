"""Building a user's system from command-line words, for the tests of black boxes."""

from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from textwrap import dedent

import numpy as np

from falsify.cli.compose import compose
from falsify.cli.options import load_options
from falsify.commands.assemble import build_problem, read_settings

_options = cache(load_options)


def read_options_once(monkeypatch):
    """For tests without a `conf` folder: reading the built-in options takes longer than most of them."""
    monkeypatch.setattr("falsify.cli.compose.load_options", lambda words, root: _options(tuple(words), root))


def write(name, text):
    Path(name).write_text(dedent(text), encoding="utf-8")


@contextmanager
def problem_of(*words):
    settings = read_settings(compose(words))
    with closing(settings.system.build(settings)) as system:
        yield build_problem(settings, system)


def simulate(ev, *words, gradient=False):
    with problem_of(*words) as problem:
        ev = np.array(ev, dtype=float)
        return problem.system.simulate(ev, np.arange(len(ev), dtype=np.uint32), gradient)
