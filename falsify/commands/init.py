"""`falsify init`: a small project for the user's own system."""

import shlex
from pathlib import Path
from typing import Any

from falsify.commands.status import Status
from falsify.core.errors import InputError

FILES = {
    "model.py": '''\
def simulate(speed, friction):
    """Replace this with your system: a car brakes for an obstacle 60 m ahead."""
    time, gap = [0.0], [60.0]
    while speed > 0:
        braking = 9.81 * friction if gap[-1] < 2 * speed + 2 else 0.0  # the controller
        speed -= braking * 0.01
        time.append(time[-1] + 0.01)
        gap.append(gap[-1] - speed * 0.01)
    return {"time": time, "gap": gap}
''',
    "falsify.yaml": """\
system:
  name: simulator
  simulate: model.py:simulate
  inputs:
    speed: [5, 25] # m/s
    friction: {distribution: norm, loc: 0.7, scale: 0.1, low: 0.3, high: 1}
  requirements:
    no_crash: always gap > 0.5
budget: 500
""",
}


def execute(config: dict[str, Any]) -> Status:
    folder = Path(str(config["out"] or ".")).expanduser()
    for name in FILES:
        if (folder / name).exists():
            raise InputError(f"{folder / name} is already there. Start in a new folder: falsify init out=DIR")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in FILES.items():
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(
            f"Cannot write {error.filename}: {error.strerror}. Choose another out=DIR."
        ) from error
    enter = f"cd {shlex.quote(str(folder))} && " if config["out"] else ""
    print(f"Wrote {' and '.join(str(folder / name) for name in FILES)}. Next: {enter}falsify run")
    return Status.DONE
