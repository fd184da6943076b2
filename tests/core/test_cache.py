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
