"""The adapter neither ignores an input nor invents a value."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from own_systems import problem_of, simulate, write

from falsify.cli.main import main
from falsify.core.errors import InputError

gymnasium = pytest.importorskip("gymnasium")

SLED = """
import copy, json, gymnasium, numpy as np

class Sled(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(2)
    observation_space = gymnasium.spaces.Box(-99, 99)
    wind, goal = 1.0, 99

    def reset(self, seed=None, options=None):
        self.x, self.options, self.config = 0.0, options or {}, {"wind": 1.0}
        self.begin(self.options)
        return np.float32([self.x]), {}

    def step(self, action):
        self.x += self.blow()
        return np.float32([self.x]), 1.0, self.x >= self.goal, False, {"moved": True}

    def begin(self, options): pass
    def blow(self): return self.wind

def policy(observation): return 0

class World(Sled):
"""
_files = itertools.count()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cost(values, inputs, requirement, *words, world="pass", code="", env=None):
    """`world` is the body of a subclass of `Sled`, and `code` holds the user's functions."""
    file = f"own{next(_files)}.py"
    Path(file).write_text(f"{SLED}    {world}\n{code}\n")
    hooks = [f"system.{name}={file}:{name}" for name in ("setup", "signals") if f"def {name}(" in code]
    results = simulate(
        [values],
        *("system=gymnasium", "system.isolate=false", f"system.policy={file}:policy", *hooks),
        *(f"system.env={env or file + ':World'}", f"system.inputs={{{inputs}}}"),
        *(f"system.requirements='{requirement}'", "system.steps=4", *words),
    )
    return results.details["message"][0] or results.cost[0]


READERS = {
    "get": "def begin(self, o): self.wind = o.get('wind', 1)",
    "in": "def begin(self, o): self.wind = o['wind'] if 'wind' in o else 1",
    "copy": "def begin(self, o): self.wind = dict(copy.deepcopy(o)).pop('wind', 1)",
    "merge": "def begin(self, o): self.wind = {'wind': 1, **o}['wind']",
    "items": "def begin(self, o): self.wind = next((v for k, v in o.items() if k == 'wind'), 1)",
    "loop": "def begin(self, o): self.config.update({k: o[k] for k in o}); self.wind = self.config['wind']",
    "setattr": "def begin(self, o): [setattr(self, k, v) for k, v in o.items()]",
    "keywords": "def begin(self, o): self.wind = (lambda wind=1, **rest: wind)(**o)",
    "json": "def begin(self, o): self.wind = json.loads(json.dumps(o)).get('wind', 1)",
    "step": "def blow(self): return self.options.get('wind', 1)",
    "constructor": "def __init__(self, wind=1): self.wind = wind",
    "any keyword": "def __init__(self, **kwargs): self.wind = kwargs.get('wind', 1)",
    "strict": "def __init__(self, wind=1): self.wind = wind\n    def begin(self, o): assert not o",
    "both": "def __init__(self, wind=1): pass\n    def begin(self, o): self.wind = o.get('wind', 1)",
}


@pytest.mark.parametrize("reader", READERS)
def test_an_input_arrives_and_a_misspelt_one_is_refused(reader):
    assert cost([2.5], "wind:[2,3]", "always obs[0] < 0", world=READERS[reader]) == 4 * 2.5
    with pytest.raises(InputError, match="input 'wnid'"):
        cost([2.5], "wnid:[2,3]", "always obs[0] < 0", world=READERS[reader])


@pytest.mark.parametrize(
    ("world", "expected"),
    [
        ("def begin(self, o): o.get('wind')", 4),
        ("def __init__(self, wind): pass", 4),
        ("def blow(self): return self.options['wind'] if self.x == 3 else 1", 5.5),
        ("def begin(self, o): self.wind = o['wind'] if o.get('sky') == 'e' else 1", 10),
    ],
)
def test_inputs_that_matter_seldom_or_never(world, expected):
    world += "\n    def reset(self, seed, options): options.get('sky'); return super().reset(seed, options)"
    assert (
        cost([2.5, 4], "wind:[2,3],sky:{choices:[a,b,c,d,e]}", "always obs[0] < 0", world=world) == expected
    )


def test_an_input_for_the_requirement_alone():
    assert cost([2.5], "limit:[2,3]", "always obs[0] < limit") == 1.5
    assert cost([2.5], "limit:[2,3]", "always obs[0] < input.limit") == 1.5
    with pytest.raises(InputError, match="Nothing receives the input 'moved'"):
        cost([2.5], "moved:[2,3]", "always moved")


def test_a_seed_that_is_no_whole_number():
    assert cost([7.5, 2.5], "seed:[0,9],wind:[2,3]", "always obs[0] < 0", world=READERS["step"]) == 10


def test_noise_is_not_taken_for_the_effect_of_an_input():
    with pytest.raises(InputError, match="Nothing receives"):
        cost(
            [2],
            "gust:[2,3]",
            "always obs[0] < 0",
            world="def blow(self): return np.random.default_rng().random()",
        )


def test_a_misspelt_parameter_with_a_default():
    with pytest.raises(InputError, match="Did you mean 'wnid'"):
        cost([2], "wind:[2,3]", "always obs[0] < 0", code="def setup(env, wnid=1): env.wind = wnid")


def test_a_signal_that_only_setup_names():
    signal = "ev=signal", "ev.signals={wind:[0,1]}", "ev.duration=1", "ev.points=2", "system.dt=1"
    with pytest.raises(InputError, match="Nothing reads the signal 'wind'"):
        cost([0, 0, 0], "seed:1", "always obs[0] < 0", *signal, code="def setup(env, wind): env.wind = wind")


def test_a_misspelt_option_is_bad_input_before_the_search(capsys):
    write("my.py", "def policy(observation): return 0")
    words = "system=gymnasium", "system.isolate=false", "system.env=CartPole-v1", "system.policy=my.py:policy"
    assert main(["run", *words, "system.requirements='always obs[0] < 9'", "system.inputs.lwo=[-1,0]"]) == 2
    assert "Nothing receives the input 'lwo'" in capsys.readouterr().err


def test_nested_options_of_highway_env():
    pytest.importorskip("highway_env")
    words = "system.kwargs={config:{vehicles_count:1,action:{type:DiscreteMetaAction,lateral:false}}}"
    road = {"env": "highway_env:highway-fast-v0", "code": "def policy(observation): return 1"}
    inputs = "config.policy_frequency:[2,5],config.action.longitudinal:true"
    assert cost([5, 0], inputs, "always time < 0", words, **road) == pytest.approx(4 / 5)
    with pytest.raises(InputError, match=r"Nothing receives the input 'config\.vehicle_density'"):
        cost([1], "config.vehicle_density:[1,2]", "always speed < 0", words, "system.steps=1", **road)


def by_hand(env, action, prepare=lambda env: None):
    """The observations and rewards of four steps."""
    env.reset(seed=0)
    prepare(env.unwrapped)
    return zip(*(env.step(action)[:2] for _ in range(4)), strict=True)


def test_a_constructor_argument_and_the_rewards_of_a_pendulum():
    _, rewards = by_hand(gymnasium.make("Pendulum-v1", g=3.0), [0.0])
    code = "def policy(observation): return [0.0]"
    assert cost([3], "g:[1,9]", "eventually reward > 0", env="Pendulum-v1", code=code) == -max(rewards)


def test_no_reward_is_invented():
    assert cost([0], "seed:0", "always reward > 0.5", env="CartPole-v1") == -0.5
    assert cost([0], "seed:0", "eventually reward < 0.5", env="CartPole-v1") == 0.5
    assert "no value until the first step" in cost([0], "seed:0", "eventually[0,0.5] moved", "system.dt=1")
    assert cost([0], "seed:0", "always (obs[0] > 0.5 and reward > 0)") == 0.5  # the reset still counts


@pytest.mark.parametrize(
    "code",
    [
        "def setup(env, force): env.force_mag = force",
        "def setup(env, force): env.unwrapped.force_mag = force",
        "def setup(env, force): env.set_wrapper_attr('force_mag', force)",
        "def policy(observation, env, force): env.force_mag = force; return 0",
        "def setup(env, force): env.note = force\ndef policy(obs, env): env.force_mag = env.note; return 0",
        "def setup(env, force): copy.deepcopy(env).step(1); env.force_mag *= force / 10",
    ],
)
def test_attributes_reach_the_environment(code):
    seen, _ = by_hand(gymnasium.make("CartPole-v1"), 0, lambda env: setattr(env, "force_mag", 3.0))
    assert cost([3], "force:[1,9]", "always obs[1] > 0", env="CartPole-v1", code=code) == -seen[-1][1]


@pytest.mark.parametrize(
    "code",
    [
        "def setup(env, force): env.forse_mag = force",
        "def setup(env, force): env.unwrapped.forse_mag = force",
        "def policy(observation, env, force): env.forse_mag = force; return 0",
    ],
)
def test_a_misspelt_attribute(code):
    with pytest.raises(InputError, match=r"sets env\.forse_mag.*Did you mean env\.force_mag"):
        cost([3], "force:[1,9]", "always obs[1] > 0", env="CartPole-v1", code=code)


def test_an_attribute_that_the_environment_adds_is_no_typo():
    code = "def setup(env, wind): env.wind = wind\ndef note(sled): sled.last_gust = sled.wind"
    world = "def blow(self): note(self); return self.wind"
    assert cost([2], "wind:[1,9]", "always obs[0] < 0", world=world, code=code) == 8


@pytest.mark.parametrize(
    "policy",
    [
        "def policy(observation, env): return env.gust if observation[0] > 50 else 0",
        "class policy:\n def __call__(self, obs, env): return self.brace(env) if obs[0] > 50 else 0\n"
        " def brace(self, env): return env.gust",
    ],
    ids=["function", "class"],
)
def test_a_new_attribute_that_the_policy_seldom_reads(policy):
    code = f"def setup(env, gust): env.gust = gust\n{policy}"
    assert cost([1], "gust:[0,1]", "always obs[0] < 0", code=code) == 4


def test_a_new_attribute_that_the_environment_reads():
    world, code = "def blow(self): return getattr(self, 'gust', 0)", "def setup(env, gust): env.gust = gust"
    assert cost([3], "gust:[1,9]", "always obs[0] < 0", world=world, code=code) == 12


@pytest.mark.parametrize(
    ("env", "change", "expected"),
    [
        ("CartPole-v1", "env.state = (start, 0, 0, 0)", 0.5),
        ("Pendulum-v1", "env.state = np.array([start, 0])", np.cos(0.5)),
        ("Acrobot-v1", "env.unwrapped.state[0] = start", np.cos(0.5)),
        (None, "env.x = start", 0.5),
        ("CartPole-v1", "return env.reset(options={'low': start / 5, 'high': start / 5})", 0.1),
    ],
)
def test_the_first_observation_follows_setup(env, change, expected):
    code = f"def setup(env, start): {change}\ndef policy(obs, env): return env.action_space.sample()"
    assert cost([0.5], "start:[0,1]", "always[0,0] obs[0] < 0", env=env, code=code) == pytest.approx(expected)


def test_a_first_observation_that_cannot_be_renewed():
    world = """pass
def World(): return gymnasium.wrappers.TransformObservation(Sled(), lambda x: np.append(x, 7), None)"""
    with pytest.raises(InputError, match="Return the new one"):
        cost([2], "x:[1,3]", "always obs[0] < 0", world=world, code="def setup(env, x): env.x = x")
    code = "def setup(env, x): env.x = x; return np.array([x, 7])"
    assert cost([2], "x:[1,3]", "always obs[0] > 0", world=world, code=code) == -2
    assert cost([2], "x:[1,3]", "always obs[0] < 0", world=world, code="def setup(env, x): env.wind = x") == 8


HIDDEN = """def begin(self, o): self.state = np.array([0.0, 1.0])
    def blow(self): self.state[0] += self.state[1]; return self.state[1]"""
SCALED = """
    def _get_obs(self): return self.state[:1] / 2
    def step(self, action): rest = super().step(action)[1:]; return self._get_obs(), *rest"""


@pytest.mark.parametrize(("world", "expected"), [(HIDDEN, 8), (HIDDEN + SCALED, 4)], ids=["part", "method"])
def test_setup_may_change_state_that_is_not_observed(world, expected):
    code = "def setup(env, wind): env.state[1] = wind"
    assert cost([2], "wind:[2,3]", "always obs[0] < 0", world=world, code=code) == expected


def test_setup_may_not_outdate_the_part_of_the_state_that_is_observed():
    with pytest.raises(InputError, match="Return the new one"):
        cost([2], "x:[2,3]", "always obs[0] < 0", world=HIDDEN, code="def setup(env, x): env.state[0] = x")


REPEATED = """dt = 0.1
class Twice(gymnasium.Wrapper):
    def step(self, action): return [self.env.step(action) for _ in range({})][-1]
def World(Sled=World): return Twice(Sled())"""


@pytest.mark.parametrize(
    ("where", "dt"),
    [
        ({"env": "CartPole-v1"}, 0.02),
        ({"env": "Acrobot-v1"}, 0.2),
        ({"env": "Pendulum-v1", "code": "def policy(observation): return [0.0]"}, 0.05),
        ({"env": "CartPole-v1", "code": "def setup(env): env.tau = 0.01"}, 0.01),
        ({"world": "dt = 0.3"}, 0.3),
        ({"world": REPEATED.format(2)}, 0.2),
        ({"code": "def signals(env): return {'time': env.x / 2}"}, 0.5),
    ],
)
def test_time_is_the_environments(where, dt):
    assert cost([0], "seed:0", "always time < 0", **where) == pytest.approx(4 * dt)


@pytest.mark.parametrize(
    "where",
    [
        {"env": "MountainCar-v0"},
        {"world": "tau = 0.5"},
        {"world": "dt, frame_skip = 0.1, 4"},
        {"world": REPEATED.format("1 + int(self.env.x)")},
    ],
)
def test_a_clock_is_asked_for_only_where_it_matters(where):
    with pytest.raises(InputError, match=r"system\.dt"):
        cost([0], "seed:0", "always[0,2] obs[0] < 50", **where)
    assert cost([0], "seed:0", "always obs[0] < 50", **where) < 0
    assert cost([0], "seed:0", "always time < 0", "system.dt=2", **where) == 8


def test_a_policy_that_reads_the_time_needs_a_clock():
    with pytest.raises(InputError, match=r"system\.dt"):
        cost([0], "seed:0", "always obs[0] < 50", code="def policy(observation, time): return 0")


def test_how_an_episode_ends(monkeypatch):
    late = "eventually[0,9] obs[0] > 5"
    assert cost([0], "seed:0", late, "system.dt=1", world="goal = 2") == 5 - 2
    assert "is needed to decide" in cost([0], "seed:0", late, "system.dt=1")
    monkeypatch.setattr("falsify.simulators.gymnasium.environment.MAX_STEPS", 6)
    assert "system.steps" in cost([0], "seed:0", "always obs[0] < 9", "system.steps=null")
    assert cost([0], "seed:0", "always obs[0] < 5", "system.steps=null") == 1


def test_an_environment_registered_in_the_working_folder():
    write("sled_package.py", f"{SLED}    pass\ngymnasium.register('Sled-v0', 'sled_package:World')")
    assert cost([0], "seed:0", "always obs[0] < 0", env="sled_package:Sled-v0") == 4


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
def test_two_projects_may_register_the_same_id():
    def project(wind):
        write(f"wind{wind}.py", f"{SLED}    wind = {wind}\ngymnasium.register('Same-v0', World)")
        code = f"env=wind{wind}:Same-v0", f"policy=wind{wind}:policy", "requirements='always obs[0] < 0'"
        settings = *code, "isolate=false", "inputs={seed:0}", "steps=4"
        return problem_of("system=gymnasium", *(f"system.{setting}" for setting in settings))

    with project(1) as first, project(2) as second:
        systems = [first.system, second.system] * 2
        assert [x.simulate(np.zeros((1, 1)), np.zeros(1, int)).cost[0] for x in systems] == [4, 8, 4, 8]


def test_arrays_of_other_libraries():
    code = "import jax.numpy as jnp\ndef signals(env): return {'y': jnp.array([2 * env.x])}"
    assert cost([0], "seed:0", "always y[0] < 0", code=code) == 8


def test_the_pair_from_stable_baselines():
    code = "def policy(observation): return np.array(0), None"
    assert "deterministic=True)[0]" in cost([0], "seed:0", "always obs[0] < 0", code=code)
