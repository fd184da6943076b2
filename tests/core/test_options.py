import runpy
from importlib.resources import files
from pathlib import Path

import pytest

from falsify.core.options import GROUPS, built_in

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("group", GROUPS)
def test_hydra_has_a_file_for_each_option_and_each_setting_has_help(group):
    assert {entry.name for entry in (files("falsify.conf") / group).iterdir()} == {
        f"{name}.yaml" for name in built_in(group)
    }
    for option in built_in(group).values():
        assert option.__doc__
        assert option.defaults().keys() == option.model_fields.keys() - {"name"}


def test_the_reference_is_that_of_todays_settings(capsys):
    runpy.run_path(str(ROOT / "scripts/reference.py"), run_name="__main__")
    assert capsys.readouterr().out == (ROOT / "docs/reference.md").read_text(encoding="utf-8"), (
        "Run scripts/reference."
    )
