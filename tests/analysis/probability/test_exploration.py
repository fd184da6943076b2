import numpy as np

from falsify.analysis.probability.exploration import peaks
from falsify.search.mcmc import Points


def test_peaks_are_the_tops_of_the_hills():
    x = np.linspace(-1, 1.4, 25)
    points = Points.predicted(x[:, None], np.cos(2 * np.pi * x) - x / 10, threshold=2.0)
    np.testing.assert_allclose(np.sort(peaks(points, 3).latent[:, 0]), [-1, 0, 1], atol=1e-12)
