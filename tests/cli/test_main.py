import subprocess
from pathlib import Path

from workflows import COMMAND, OWN, project  # noqa: F401

MODEL = """\
import weakref

log, alive = open("log", "w"), weakref.WeakSet()

class Simulator:
    def __init__(self):
        self.itself, self.parts = self, [[] for _ in range(100)]

def cost(x):
    alive.add(Simulator())
    print(len(alive), file=log)
    return -1
"""


def test_the_users_garbage_is_freed_soon_and_their_open_file_is_written_as_the_command_exits():
    Path("model.py").write_text(MODEL)
    subprocess.run([*COMMAND, "run", *OWN, "sampler=random", "budget=200"], check=True, capture_output=True)
    alive = list(map(int, Path("log").read_text().split()))
    assert len(alive) >= 200 and max(alive) < 100
