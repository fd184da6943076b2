import numpy as np
from scipy.stats import lognorm, norm

from falsify import Inputs, Problem, System
from falsify.priors.declared import Declared
from falsify.search.encoding import encode


class Plain(System):
    simulate = None
    space = Inputs.declare(
        speed=[5, 30],
        mass={"distribution": "lognorm", "s": 0.5},
        gear={"low": 1, "high": 5, "integer": True},
        road={"choices": ["ice", "dry", "oil", "wet"], "weights": [1, 900, 0.01, 99]},
        fixed=3,
    )


PROBLEM = Problem(Plain(), Declared(Plain.space))


def test_it_inverts_each_kind_of_input():
    ev = PROBLEM.prior.decode(np.random.default_rng(0).standard_normal((200, 5)))
    ev[:4, 3] = range(4)
    latent, found = encode(PROBLEM, ev)
    assert found.all()
    np.testing.assert_allclose(latent[:, 0], norm.ppf((ev[:, 0] - 5) / 25), atol=1e-6)
    np.testing.assert_allclose(latent[:, 1], norm.ppf(lognorm(0.5).cdf(ev[:, 1])), atol=1e-6)
    np.testing.assert_allclose(latent[:, 2], norm.ppf((ev[:, 2] - 0.5) / 5), atol=1e-6)
    np.testing.assert_array_equal(PROBLEM.prior.decode(latent)[:, 2:], ev[:, 2:])


def test_a_bound_is_found_and_what_the_prior_cannot_give_is_not():
    ev = np.array(
        [[30, 1, 1, 0, 0], [31, 1, 1, 0, 0], [9, -1, 1, 0, 0], [9, 1, 1.5, 0, 0], [9, 1, 1, np.nan, 0]]
    )
    assert encode(PROBLEM, ev)[1].tolist() == [True, False, False, False, False]
