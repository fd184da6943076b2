from types import SimpleNamespace

import numpy as np
import pytest

from falsify.analysis.difference.proposal import Proposal
from falsify.core.problem import Problem
from falsify.ev.inputs import Inputs
from falsify.priors.declared import Declared


def test_weights_give_the_priors_shares_wherever_a_model_sends_the_draws():
    space = Inputs.declare(a=[0, 1], b=[0, 1])
    problem = Problem(SimpleNamespace(space=space), Declared(space))
    proposal = Proposal(problem, np.random.default_rng(0))
    latent, weights, heaviest = proposal.draw(10_000, [lambda x: 1.0 * (x[:, 0] > 1.56)])
    a = problem.prior.decode(latent)[:, 0]
    assert np.mean(a > 0.96) > 0.15
    assert weights.max() == heaviest
    for share in (0.04, 0.5):
        assert np.average(a > 1 - share, weights=weights) == pytest.approx(share, rel=0.1)
