import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from falsify.core.errors import InputError
from falsify.core.section import check
from falsify.ev.channel import Channel
from falsify.ev.disturbances import CHANNELS, Disturbance, Kind, fitted

DT, BOTH = 0.1, np.ones(2, dtype=bool)


def forms(**written):
    return {name.replace("__", "."): check(Disturbance, form) for name, form in written.items()}


def received(given, values, sent, blended=BOTH, xp=np):
    channel = Channel.of("action", given, {"a": [0], "b": [1]}, DT, BOTH, blended)
    rng, sent = np.random.default_rng(0), xp.asarray(sent)
    memory, rows = channel.begin(sent[0]), []
    for value in sent:
        memory = channel.send(memory, value, channel.levels(values), rng.standard_normal(2), rng.random())
        rows.append(memory.received)
    return xp.stack(rows)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(0, 0.45))
def test_a_delay_is_the_signal_at_an_earlier_time(delay):
    time, sent = DT * np.arange(12), np.random.default_rng(1).standard_normal((12, 2))
    got = received(forms(action_delay=[0, 0.45]), {"action_delay": delay}, sent, np.array([True, False]))
    assert got[:, 0] == pytest.approx(np.interp(time - delay, time, sent[:, 0]))
    assert np.array_equal(got[:, 1], sent[np.maximum(np.arange(12) - int(delay / DT + 0.5), 0), 1])


@pytest.mark.parametrize("delay", [0.03, 0.17])
def test_a_delayed_ramp_has_the_slope_of_the_ramp_as_its_gradient(delay):
    ramp = np.outer(DT * np.arange(4), [3.0, 0])
    last = jax.grad(
        lambda d: received(forms(action_delay=[0, 0.2]), {"action_delay": d}, ramp, xp=jnp)[-1, 0]
    )
    assert last(delay) == pytest.approx(-3, rel=1e-4)


def test_bias_and_noise_have_their_mean_and_spread_on_the_part_named():
    given = forms(action_bias__a=[0, 1], action_noise={"low": 0, "high": 1, "of": ["b"]})
    got = received(given, {"action_bias.a": 0.5, "action_noise": 0.2}, np.zeros((2000, 2)))
    assert np.all(got[:, 0] == 0.5)
    assert (got[:, 1].mean(), got[:, 1].std()) == pytest.approx((0, 0.2), abs=0.015)


def test_a_dropout_holds_the_last_value_as_often_as_it_says():
    sent = np.outer(np.arange(2000.0), [1, 1])
    got = received(forms(action_dropout=[0, 1]), {"action_dropout": 0.3}, sent)[:, 0]
    lost = got != sent[:, 0]
    assert lost.mean() == pytest.approx(0.3, abs=0.03)
    assert np.array_equal(got[1:][lost[1:]], got[:-1][lost[1:]])


def test_nominal_is_the_value_that_disturbs_least():
    given = forms(action_delay=[0.05, 0.2], action_bias=[-1, 3], grip={"choices": [0.5, 0.9]})
    kinds = CHANNELS | {"grip": Kind("", neutral=1)}
    assert [form.nominal for form in fitted(given, kinds, "It").values()] == [0.05, 0, 0.9]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"acton_delay": [0, 1]}, "Did you mean 'action_delay'"),
        ({"action_delay": [0, 200]}, r"must be 0 to 10.*\[s\]"),
        ({"action_noise": {"distribution": "norm"}}, "must be 0 or more"),
        ({"action_dropout": "often"}, "must be a number"),
    ],
)
def test_a_disturbance_that_means_nothing_is_refused(written, message):
    with pytest.raises(InputError, match=message):
        fitted(forms(**written), CHANNELS, "It")


def test_an_unknown_part_is_refused():
    with pytest.raises(InputError, match=r"cannot act on 'c'.*a, b"):
        received(forms(action_bias__c=[0, 1]), {}, np.zeros((1, 2)))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([0, 0.1, 0.25, 0.3]), min_size=5, max_size=5))
def test_a_stream_is_the_same_as_sending(strengths):
    names = ("action_delay", "action_delay.a", "action_noise", "action_bias.b", "action_dropout.a")
    given, values = forms(**dict.fromkeys(names, (0, 0.3))), dict(zip(names, strengths, strict=True))
    channel = Channel.of("action", given, {"a": [0], "b": [1]}, DT, BOTH, BOTH)
    rng, sent = np.random.default_rng(0), np.random.default_rng(1).standard_normal((12, 2))
    draws = np.array([[*rng.standard_normal(2), rng.random()] for _ in sent]).reshape(2, 6, 3)
    send = channel.stream((6, channel.effects(channel.levels(values), x[:, :2], x[:, 2:])) for x in draws)
    assert np.array([send(value) for value in sent]) == pytest.approx(received(given, values, sent))
