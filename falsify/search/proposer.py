"""One sampler's sequence of proposals, taken up by whichever process is asked next."""

from collections.abc import Callable

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations
from falsify.core.problem import OrderFree, Proposal, Sampler


class Proposer:
    """No sampler saves its state, so this process's first repeats the asks that it has missed."""

    def __init__(self, build: Callable[[], Sampler]) -> None:
        self._build, self.sampler = build, build()
        self._asks, self._told, self._astray = 0, 0, False
        if not isinstance(self.sampler, OrderFree):
            raise InputError(
                "A study takes results in any order, so it needs sampler=auto or sampler=random."
            )

    def propose(self, told: Array, results: Evaluations | None) -> Proposal:
        """`told` has, for each ask so far and last for this one, how many of the results there were."""
        if self._astray:
            self.sampler, self._asks, self._told, self._astray = self._build(), 0, 0, False
        for count in told[self._asks :]:
            if results and count > self._told:
                self.sampler.tell(results[self._told : count])
            self._told, proposal = count, self.sampler.ask()
        self._asks = len(told)
        return proposal

    def forget(self) -> None:
        """Its last proposals may not have been saved, and others may take their place."""
        self._astray = True
