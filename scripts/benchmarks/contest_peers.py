"""General optimisers that minimise the robustness over the unit box, one simulation at a time, until it is negative.

Their interpreter needs `pip install optuna torch scipy greenlet nevergrad git+https://github.com/uber-research/TuRBO`.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from benchmarks.peer_client import Margins, answer, normal

Robustness = Callable[[Iterable[float]], float]

TURBO_INITIAL = 20
"""As in its authors' example. Their rule of two for each input would spend 80 of 100 simulations on Chasing Cars."""


class Finished(Exception):
    """The run has found a failure or spent its budget."""


def optuna_gp(robustness: Robustness, dim: int, seed: int, budget: int) -> None:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.GPSampler(seed=seed))
    for _ in range(budget):
        trial = study.ask()
        study.tell(trial, robustness([trial.suggest_float(f"x{i:03}", 0, 1) for i in range(dim)]))


def turbo(robustness: Robustness, dim: int, seed: int, budget: int) -> None:
    import numpy as np
    import torch
    from turbo import Turbo1

    np.random.seed(seed)  # noqa: NPY002 (TuRBO draws from the global generators.)
    torch.manual_seed(seed)
    initial = min(2 * dim, TURBO_INITIAL)
    Turbo1(robustness, np.zeros(dim), np.ones(dim), initial, budget, verbose=False).optimize()


def nevergrad(robustness: Robustness, dim: int, seed: int, budget: int, random_start: bool) -> None:
    """By default it starts in the middle of the box, and then every seed gives nearly the same run."""
    import nevergrad as ng
    import numpy as np

    np.random.seed(seed)  # noqa: NPY002 (Nevergrad seeds itself from the global generator.)
    start = {"init": np.random.default_rng(seed).random(dim)} if random_start else {"shape": (dim,)}
    optimizer = ng.optimizers.NgIohTuned(ng.p.Array(**start, lower=0.0, upper=1.0), budget)
    for _ in range(budget):
        candidate = optimizer.ask()
        optimizer.tell(candidate, robustness(candidate.value))


TOOLS: dict[str, Callable[[Robustness, int, int, int], None]] = {
    "optuna-gp": optuna_gp,
    "turbo": turbo,
    "nevergrad": partial(nevergrad, random_start=True),
    "nevergrad-middle": partial(nevergrad, random_start=False),
}


def _run(margins: Margins, tool: str, dim: int, seed: int, budget: int) -> None:
    left = budget

    def robustness(unit: Iterable[float]) -> float:
        nonlocal left
        left -= 1
        (margin,) = margins([normal(unit)])
        if margin < 0 or not left:
            raise Finished
        return margin

    with suppress(Finished):
        TOOLS[tool](robustness, dim, seed, budget)


if __name__ == "__main__":
    answer(_run)
