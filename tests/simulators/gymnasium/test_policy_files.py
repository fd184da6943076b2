"""Policies from files, against the same arithmetic in NumPy, or against Stable-Baselines3 itself."""

import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from own_systems import simulate

import falsify
from falsify.cli.main import main
from falsify.core.errors import InputError

gymnasium, onnx = pytest.importorskip("gymnasium"), pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
WORDS = ("system=gymnasium", "system.isolate=false", "system.steps=30", "disturbances.action_delay=0")
SWING = (*WORDS, "system.env=Pendulum-v1", "system.requirements='return > 0'")
CART = (*WORDS, "system.env=CartPole-v1", "system.requirements='always abs(obs[2]) < 0'")
GAINS = "g = Constant<value = float[3,1] {0, -3, -1}>()"
LINEAR = f"(float[N,3] x) => (float[N,1] y) {{ {GAINS} y = MatMul(x, g) }}"
SCORES = (
    "(float[4] x) => (float[2] y) { g = Constant<value = float[4,2] {0,0,0,0,0,3,0,1}>() y = MatMul(x, g) }"
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(graph, name="net.onnx"):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> net {graph}'), name)
    return f"system.policy={name}"


def by_hand(env_id, act, seed):
    """The observations and the return of 30 steps."""
    env, total = gymnasium.make(env_id), 0.0
    seen = [env.reset(seed=seed)[0]]
    for _ in range(30):
        observation, reward, ended, _, _ = env.step(act(seen[-1]))
        seen, total = [*seen, observation], total + reward
        if ended:
            break
    return np.array(seen), total


def save_statistics(path, mean, var):
    moments = SimpleNamespace(mean=np.array(mean), var=np.array(var))
    fields = {"obs_rms": moments, "norm_obs": True, "clip_obs": 1.5, "epsilon": 0.0}
    Path(path).write_bytes(pickle.dumps(SimpleNamespace(**fields, space=gymnasium.spaces.Box(0, 1, seed=0))))


def test_a_normalised_network():
    save_statistics("stats.pkl", [0.0, 0.5, 1.0], [1.0, 4.0, 0.25])
    got = simulate([[0]], *SWING, saved(LINEAR), "system.normalisation=stats.pkl").cost[0]

    def act(x):
        return [np.clip((x - [0, 0.5, 1]) / [1, 2, 0.5], -1.5, 1.5) @ [0, -3, -1]]

    assert -got == pytest.approx(by_hand("Pendulum-v1", act, 0)[1], rel=1e-5)


@pytest.mark.parametrize("place", ["vec_normalize.pkl", "Pendulum-v1/vecnormalize.pkl"])
def test_a_normalisation_nearby_is_never_passed_over_in_silence(place):
    Path(place).parent.mkdir(exist_ok=True)
    save_statistics(place, [0.0] * 3, [4.0] * 3)
    with pytest.raises(InputError, match="does not say whether it needs"):
        simulate([[0]], *SWING, saved(LINEAR))
    raw = simulate([[0]], *SWING, saved(LINEAR), "system.normalisation=false").cost[0]
    assert -raw == pytest.approx(by_hand("Pendulum-v1", lambda x: [x @ [0, -3, -1]], 0)[1], rel=1e-5)


@pytest.mark.parametrize(
    "outputs", ["float[1,1] h_out, float[1,1] value, float[1,1] action", "float[1,1] action, float[1,1] hn"]
)
def test_recurrent_state_starts_anew_in_each_episode(outputs):
    body = (
        f"{GAINS} value = MatMul(obs, g) h_out = Add(value, h_in) hn = Identity(h_out) action = Tanh(h_out)"
    )
    got = simulate([[0]] * 2, *SWING, saved(f"(float[1,1] h_in, float[1,3] obs) => ({outputs}) {{ {body} }}"))
    for seed in range(2):
        memory = []

        def act(x, memory=memory):
            memory.append(x @ [0, -3, -1])
            return [np.tanh(sum(memory))]

        assert -got.cost[seed] == pytest.approx(by_hand("Pendulum-v1", act, seed)[1], rel=1e-4)


def test_scores_choose_the_highest_or_are_drawn_from():
    best = np.abs(by_hand("CartPole-v1", lambda x: int(3 * x[2] + x[3] > 0), 0)[0][:, 2]).max()
    assert simulate([[0]], *CART, saved(SCORES)).cost[0] == pytest.approx(best)
    drawn = [simulate([[0]], *CART, saved(SCORES), "system.deterministic=false").cost[0] for _ in range(2)]
    assert drawn[0] == drawn[1] > 2 * best


@pytest.mark.parametrize(
    ("graph", "word", "message"),
    [
        (SCORES, "seed=0", r"takes 'x' of shape \(4,\)"),
        ("(float[3] x) => (float[3] y) { y = Neg(x) }", "seed=0", "none is an action"),
        (LINEAR.replace("x)", "x, float[2] goal)", 1), "seed=0", "input 'goal' that is neither"),
        (LINEAR.replace("y = ", "y = RandomNormalLike(z) z = "), "seed=0", "draws random numbers"),
        (LINEAR, "system.deterministic=false", "action_noise"),
        (LINEAR, "system.normalisation=stats.pkl", r"of shape \(2,\)"),
        (LINEAR, "system.normalisation=net.onnx", "as a saved VecNormalize"),
        (LINEAR, "system.policy=text.onnx", "as an ONNX model"),
        (LINEAR, "system.policy=none.zip", "there is no file"),
        (LINEAR, "system.normalisation=true", "or false for none"),
        (LINEAR, "system.policy=net.pt", "give an .onnx file"),
    ],
)
def test_refusals(graph, word, message):
    save_statistics("stats.pkl", [0.0, 0.0], [1.0, 1.0])
    Path("text.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match=message):
        simulate([[0]], *SWING, saved(graph), word)


def test_a_zip_is_loaded_only_to_simulate_and_its_normalisation_is_among_the_files(monkeypatch, capsys):
    from falsify.simulators.gymnasium import onnx_policy, sb3_policy

    saved(LINEAR, "model_10_steps.zip")
    save_statistics("model_vecnormalize_10_steps.pkl", [0.0] * 3, [1.0] * 3)
    words = "run", *SWING, "system.policy=model_10_steps.zip", "sampler=random", "report=brief", "out=run"
    monkeypatch.setattr(sb3_policy, "Sb3Policy", onnx_policy.OnnxPolicy)
    assert main([*words, "budget=2"]) == 0
    monkeypatch.setattr(sb3_policy, "Sb3Policy", lambda *_: pytest.fail("It was loaded."))
    assert falsify.load("run").summary["simulations"] == 2
    assert main(["compare", "source=run", "out=compared"]) == 0
    save_statistics("model_vecnormalize_10_steps.pkl", [0.0] * 3, [2.0] * 3)
    assert main([*words, "budget=4", "resume=true"]) == 2
    assert "system.policy" in capsys.readouterr().err


@pytest.mark.exhaustive
@pytest.mark.parametrize("algorithm", ["PPO", "SAC", "RecurrentPPO"])
def test_a_zip_acts_as_its_own_library_does(algorithm):
    sb3, contrib = pytest.importorskip("stable_baselines3"), pytest.importorskip("sb3_contrib")
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    env, recurrent = VecNormalize(make_vec_env("Pendulum-v1", seed=0)), algorithm == "RecurrentPPO"
    options = {"use_sde": True} if algorithm == "SAC" else {"n_steps": 64, "batch_size": 64, "n_epochs": 1}
    kind = getattr(contrib if recurrent else sb3, algorithm)
    model = kind("MlpLstmPolicy" if recurrent else "MlpPolicy", env, seed=0, **options).learn(64)
    model.save("agent.zip")
    if algorithm != "SAC":
        with pytest.raises(InputError, match="trained with VecNormalize"):
            simulate([[0]], *SWING, "system.policy=agent.zip")
    env.save("vecnormalize.pkl")
    if algorithm == "PPO":
        kind("MlpPolicy", "Pendulum-v1", **options).learn(64).save("plain.zip")
        with pytest.raises(InputError, match="trained without VecNormalize"):
            simulate([[0]], *SWING, "system.policy=plain.zip")
    costs = simulate([[0]] * 2, *SWING, "system.policy=agent.zip").cost
    for seed in range(2):
        states = [None]

        def act(x, states=states):
            action, states[0] = model.predict(env.normalize_obs(x), states[0], deterministic=True)
            return action

        assert -costs[seed] == pytest.approx(by_hand("Pendulum-v1", act, seed)[1], rel=1e-9)
    drawn = [
        simulate([[0]], *SWING, "system.policy=agent.zip", "system.deterministic=false") for _ in range(2)
    ]
    assert drawn[0].cost[0] == drawn[1].cost[0] != costs[0]
