"""`falsify init`: a small project for the user's own system."""

import shlex
from pathlib import Path

from falsify.commands.init_policy import policy_project
from falsify.commands.init_settings import InitOptions
from falsify.commands.results import Result
from falsify.commands.status import Status
from falsify.core.errors import InputError
from falsify.report.terminal import short_path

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


def init(options: InitOptions) -> Result:
    folder = short_path(options.out or Path())
    for name in ["falsify.yaml"] if options.env else FILES:
        if (folder / name).exists():
            raise InputError(f"{folder / name} is already there. Start in a new folder: falsify init out=DIR")
    files = {"falsify.yaml": policy_project(options, folder)} if options.env else FILES
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(
            f"Cannot write {error.filename}: {error.strerror}. Choose another out=DIR."
        ) from error
    enter = f"cd {shlex.quote(str(folder))} && " if options.out else ""
    print(f"Wrote {' and '.join(str(folder / name) for name in files)}. Next: {enter}falsify run")
    return Result(folder, Status.DONE)
