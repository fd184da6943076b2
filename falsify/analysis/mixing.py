"""Whether Markov chains explored the same ground."""

from collections.abc import Sequence

import numpy as np

from falsify.core.arrays import Array


def chain_rows(owners: Array) -> list[Array]:
    """For each chain that has any, its rows. `owners` has the chain that proposed each scenario, or -1."""
    order = np.argsort(owners, kind="stable")
    chains, starts = np.unique(owners[order], return_index=True)
    return [rows for chain, rows in zip(chains, np.split(order, starts)[1:], strict=True) if chain >= 0]


def split_r_hat(chains: Sequence[Array]) -> float | None:
    """Of Gelman et al. (2013), for chains (steps, dim): the largest over the coordinates. Near 1 if they mixed."""
    half = min(map(len, chains), default=0) // 2
    if half < 2:
        return None
    halves = np.array([part for chain in chains for part in (chain[-2 * half : -half], chain[-half:])])
    within, between = halves.var(axis=1, ddof=1).mean(axis=0), halves.mean(axis=1).var(axis=0, ddof=1)
    moved = within > 0
    return float(np.sqrt((half - 1) / half + between[moved] / within[moved]).max()) if moved.any() else None
