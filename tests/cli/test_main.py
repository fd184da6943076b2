import subprocess
from pathlib import Path

from workflows import COMMAND, OWN, project  # noqa: F401


def test_a_file_that_the_users_code_leaves_open_is_written_as_the_command_exits():
    Path("model.py").write_text("log = open('log', 'w')\ndef cost(x):\n    return -log.write('.')\n")
    subprocess.run([*COMMAND, "run", *OWN, "sampler=random", "budget=3"], check=True, capture_output=True)
    assert Path("log").read_text().startswith("...")
