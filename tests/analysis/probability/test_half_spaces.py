import numpy as np

from falsify.analysis.probability.half_spaces import refined
from falsify.search.mcmc import Points


def test_rough_guesses_become_the_exact_faces_and_twins_merge():
    rng = np.random.default_rng(0)
    faces = np.linalg.qr(rng.standard_normal((40, 3)))[0].T
    x = 4.2 * np.repeat(faces, 300, axis=0) + rng.standard_normal((900, 40))
    cost = (x @ faces.T).max(axis=1) - 4
    guesses = 4.2 * np.tile(faces, (2, 1)) + 0.4 * rng.standard_normal((6, 40))
    centres = refined(guesses, Points(x, cost, (cost > 0).astype(np.int8)))
    cosines = centres @ faces.T / np.linalg.norm(centres, axis=1, keepdims=True)
    assert len(centres) == 3 and cosines.max(axis=0).min() > 0.999
