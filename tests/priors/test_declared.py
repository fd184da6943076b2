import numpy as np
import pytest
from own_systems import problem_of, write
from scipy import stats

from falsify.core.errors import InputError
from falsify.core.space import Space
from falsify.priors.settings import DeclaredConfig, UniformConfig

WORDS = ("system=function", "system.cost=unused.py:cost")


def prior_of(*words):
    with problem_of(*WORDS, *words) as problem:
        return problem.prior


def draw(*words, count=4000):
    prior = prior_of(*words)
    return prior.decode(prior.sample(np.random.default_rng(0), count))


@pytest.mark.parametrize(
    ("spec", "law"),
    [
        ("[2,5]", stats.uniform(2, 3)),
        ("{distribution:lognorm,s:0.5,scale:2}", stats.lognorm(0.5, scale=2)),
        ("{distribution:norm,loc:1,scale:2,low:0,high:2}", stats.truncnorm(-0.5, 0.5, 1, 2)),
        ("{distribution:norm,low:9}", stats.truncnorm(9, np.inf)),
    ],
)
def test_continuous_inputs_and_their_gradient(spec, law):
    prior, z = prior_of(f"system.inputs={{a:{spec}}}"), np.linspace(-4, 4, 17)[:, None]
    assert prior.decode(z) == pytest.approx(law.ppf(stats.norm.cdf(z)), rel=1e-8)
    slope = (prior.decode(z + 1e-4) - prior.decode(z - 1e-4)) / 2e-4
    assert prior.pull_back(z, np.ones_like(z)) == pytest.approx(slope, rel=1e-4)


@pytest.mark.parametrize(
    ("spec", "shares"),
    [
        ("{low:0,high:3,integer:true}", [1, 1, 1, 1]),
        ("{choices:[a,b,c]}", [1, 1, 1]),
        ("{choices:[a,b,c],weights:[3,0,1]}", [3, 0, 1]),
        ("{distribution:poisson,mu:2,low:1,high:3}", [0, 2, 2, 4 / 3]),
    ],
)
def test_discrete_inputs(spec, shares):
    z = stats.norm.ppf((np.arange(3000) + 0.5) / 3000)[:, None]
    ev = prior_of(f"system.inputs={{a:{spec}}}").decode(z)[:, 0]
    assert np.array_equal(ev, ev.round())
    assert np.bincount(ev.astype(int)) / 3000 == pytest.approx(np.divide(shares, sum(shares)), abs=1e-3)


def test_a_far_tail_and_its_gradient():
    prior, z = (
        prior_of("system.inputs={a:{distribution:norm,loc:50,low:3,high:4}}"),
        np.array([[-2.0], [0], [2]]),
    )
    law = stats.truncnorm(-47, -46, 50)
    expected = law.ppf(stats.norm.cdf(z))
    assert prior.decode(z) == pytest.approx(expected, abs=1e-6)
    assert prior.pull_back(z, np.ones_like(z)) == pytest.approx(
        stats.norm.pdf(z) / law.pdf(expected), rel=1e-4
    )


def test_uniform_drops_distributions_but_keeps_whole_numbers_and_constraints():
    inputs = "system.inputs={a:{distribution:norm,scale:0.1,low:0,high:4},n:{low:0,high:3,integer:true}}"
    a, n = draw(inputs, "system.constraints='n != 2'", "prior=uniform").T
    assert stats.kstest(a, stats.uniform(0, 4).cdf).pvalue > 1e-3
    assert set(n) == {0, 1, 3}
    with pytest.raises(InputError, match="needs low and high"):
        draw("system.inputs={a:{distribution:norm}}", "prior=uniform")


@pytest.mark.parametrize("config", [DeclaredConfig, UniformConfig])
def test_a_plain_box_is_uniform(config):
    prior = config().build(Space(np.array([[0.0, 10]]), np.array([[4.0, 20]])))
    assert prior.decode(stats.norm.ppf([[0.25, 0.9]])) == pytest.approx(np.array([[[1, 19]]]))


def test_normal_inputs_have_no_bounds():
    prior, z = prior_of("prior=normal", "prior.mean=[1,2]", "prior.std=[3,4]"), np.array([[9.0, -1]])
    assert prior.decode(z).tolist() == [[28, -2]]
    assert prior.pull_back(z, np.ones((1, 2))).tolist() == [[3, 4]]


@pytest.mark.parametrize("constraint", ["'a + b <= 1'", "rules.py:allowed"])
def test_a_constraint_gives_the_conditional_distribution(constraint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("rules.py", "def allowed(a, b): return a + b <= 1")
    ev = draw("system.inputs={a:[0,1],b:[0,1]}", f"system.constraints={constraint}", count=1500)
    assert ev.sum(axis=1).max() <= 1
    assert stats.kstest(ev[:, 0], stats.beta(1, 2).cdf).pvalue > 1e-3


def test_constraints_on_choices_vectors_and_signals():
    ev = draw(
        "system.inputs={w:{choices:[dry,rain]},v:[0,30]}", """system.constraints="w == 'rain' -> v < 10\""""
    )
    assert ev[ev[:, 0] == 1, 1].max() < 10 < ev[:, 1].max()
    ev = draw("system.low=[0,0]", "system.high=[1,1]", "system.constraints='x[0] < x[1]'")
    assert (ev[:, 0] < ev[:, 1]).all()
    signals = ("ev=signal", "ev.signals={u:[0,1],b:{low:0,high:1,points:1}}", "ev.points=3", "ev.duration=1")
    ev = draw(*signals, "system.constraints='u < b'")
    assert (ev[:, :3] < ev[:, 3:]).all()
    with pytest.raises(InputError, match="u would be checked at the first instant only"):
        draw(*signals, "system.constraints='always (b > 0.1) and u < 0.5'")


@pytest.mark.parametrize(
    ("spec", "constraint", "message"),
    [
        ("[2,1]", "null", "above high"),
        ("[1,2,3]", "null", "choices"),
        ("[dry,rain]", "null", "choices"),
        ("{lo:0,high:1}", "null", "unknown key 'lo'"),
        ("{low:0.5,high:2,integer:true}", "null", "whole numbers"),
        ("{choices:[a,b],weights:[1]}", "null", "one number for each"),
        ("{distribution:gaussian}", "null", "no distribution 'gaussian'"),
        ("{distribution:norm,mean:1}", "null", "takes the numbers loc, scale"),
        ("{distribution:norm,scale:-1}", "null", "not defined"),
        ("{distribution:expon,high:-1}", "null", "no probability"),
        ("{distribution:binom,n:5,p:0.5,low:6}", "null", "no probability"),
        ("{distribution:norm,low:1,high:1}", "null", "no probability"),
        ("[0,1]", "'a > 2'", "None of"),
        ("[0,1]", "'b > 0'", "no signal 'b'"),
        ("{choices:[dry,rain]}", """"a != 'rian'\"""", "never 'rian'"),
    ],
)
def test_bad_inputs(spec, constraint, message):
    with pytest.raises(InputError, match=message):
        draw(f"system.inputs={{a:{spec}}}", f"system.constraints={constraint}")
