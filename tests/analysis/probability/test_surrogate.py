import numpy as np
import pytest
from sklearn.neural_network import MLPRegressor

from falsify.analysis.probability.chains import Points
from falsify.analysis.probability.surrogate import Surrogate


def test_ctrl_c_during_training_is_not_swallowed(monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(MLPRegressor, "_backprop", interrupt)
    rng = np.random.default_rng(0)
    x = rng.standard_normal((300, 2))
    with pytest.raises(KeyboardInterrupt):
        Surrogate(rng).train(Points(x, x[:, 0], (x[:, 0] > 0).astype(np.int8)))
