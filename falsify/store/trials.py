"""`trials.npz`: what a study has proposed, and whom it has given it to. The results are in evaluations.npz."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.store.run_folder import TRIALS, RunFolder

MOST_TRIALS = 100_000
"""Each result rewrites the folder's tables."""
SIGNALS = "signals"
"""The folder with the signals of each trial that failed, since no simulator can give them again."""
WAITING = -1
"""In place of the id of a proposal that has not been handed out."""


@dataclass
class Trials:
    """Each array but the last has a row for every scenario."""

    latent: Array
    ev: Array
    noise_seed: Array
    id: Array
    given_up: Array
    told: Array
    """For each time that the sampler was asked, how many results it had been told."""

    @classmethod
    def read(cls, folder: RunFolder, dim: int, shape: tuple[int, ...]) -> Self:
        """`dim` is that of a latent point, and `shape` that of an EV."""
        if (folder.path / TRIALS).is_file():
            return folder.read_arrays(TRIALS, lambda arrays: cls(**arrays))
        none = np.empty(0, dtype=int)
        return cls(np.empty((0, dim)), np.empty((0, *shape)), none.astype(np.uint32), none, none > 0, none)

    def write(self, folder: RunFolder) -> None:
        folder.write_arrays(TRIALS, vars(self))

    def add(self, latent: Array, ev: Array, noise_seed: Array) -> None:
        self.latent, self.ev = np.concatenate([self.latent, latent]), np.concatenate([self.ev, ev])
        self.noise_seed = np.concatenate([self.noise_seed, noise_seed.astype(np.uint32)])
        self.id = np.concatenate([self.id, np.full(len(ev), WAITING)])
        self.given_up = np.concatenate([self.given_up, np.zeros(len(ev), dtype=bool)])

    @property
    def count(self) -> int:
        """Of those with an id. Ids count from 0."""
        return int(np.count_nonzero(self.id != WAITING))

    def row(self, id: int) -> int:
        if not isinstance(id, int | np.integer) or isinstance(id, bool) or not 0 <= id < self.count:
            known = f"Its ids run from 0 to {self.count - 1}" if self.count else "It has none yet"
            raise InputError(f"The study has no trial {id!r}. {known}.")
        return int(np.argmax(self.id == id))

    def require_room(self, count: int) -> None:
        if self.count + count > MOST_TRIALS:
            raise InputError(
                f"A study holds at most {MOST_TRIALS:,} trials. Start another, with this as its history."
            )

    def without_result(self, told: Array) -> Array:
        """The rows of those that have been handed out, and whose ids are not among the `told`."""
        return np.flatnonzero((self.id != WAITING) & ~np.isin(self.id, told))


def write_signals(folder: RunFolder, id: int, signals: Mapping[str, Array]) -> None:
    (folder.path / SIGNALS).mkdir(exist_ok=True)
    folder.write_arrays(f"{SIGNALS}/{id}.npz", {f"signal.{name}": x for name, x in signals.items()})


def read_signals(folder: RunFolder, id: int) -> dict[str, Array] | None:
    if not (folder.path / (name := f"{SIGNALS}/{id}.npz")).is_file():
        return None
    return {key.removeprefix("signal."): x for key, x in folder.read_arrays(name, dict).items()}
