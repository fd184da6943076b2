"""Building a user's system from command-line words, for the tests of black boxes."""

from contextlib import closing, contextmanager
from pathlib import Path
from textwrap import dedent

import numpy as np

from falsify.commands.assemble import build_problem
from falsify.config.checking import read_settings
from falsify.config.compose import compose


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
