import os
import sys

import pytest

from falsify.commands.status import Status, guarded
from falsify.report.terminal import say


@pytest.mark.parametrize("write", [print, say])
@pytest.mark.parametrize("size", [1, 100_000])
def test_a_reader_that_leaves_early_changes_no_status(write, size, monkeypatch, capsys):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert guarded(lambda: write("x" * size) or Status.GATE) == Status.GATE
    assert not capsys.readouterr().err
