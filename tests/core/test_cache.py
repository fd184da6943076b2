import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from falsify.core.cache import cached


def test_entries_are_told_apart_by_content_and_a_damaged_one_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("FALSIFY_CACHE", str(tmp_path))
    made = []

    def get(*content):
        return int(cached("test", content, lambda: made.append(0) or {"n": np.array(len(made))})["n"])

    big = np.zeros(5000)
    assert [get(big, 1), get(big.copy(), 1), get(big, 2), get(big + (np.arange(5000) == 2500), 1)] == [
        1,
        1,
        2,
        3,
    ]
    for path in tmp_path.rglob("*.npz"):
        path.write_bytes(path.read_bytes()[:100])
    assert [get(big, 1), get(big, 1)] == [4, 4]


def test_of_parallel_jobs_one_makes_the_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("FALSIFY_CACHE", str(tmp_path))
    made = []

    def make():
        made.append(time.sleep(0.1))
        return {"n": np.arange(3)}

    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda _: cached("test", [], make)["n"].tolist(), range(4)))
    assert (got, len(made)) == ([[0, 1, 2]] * 4, 1)
