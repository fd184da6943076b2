"""The settings of `falsify check`, picked from a project's. Nothing else of the system need be there, or sound."""

import re
from typing import Annotated, Any

from pydantic import create_model

from falsify.config.settings_file import SettingsFile
from falsify.core.errors import InputError
from falsify.core.interpolation import resolve
from falsify.core.nested import MISSING, Tree, merged
from falsify.core.options import built_in, option
from falsify.core.section import Section, check
from falsify.core.settings import Settings
from falsify.logs.settings import CheckOptions, Specification
from falsify.requirements.settings import BuiltInRequirements, in_force

CHECK = "check"
"""The command, and the section of a file that only it reads."""
WITHOUT_REQUIREMENTS = "simulator"
"""The system that stands in where none is named. The usual default would bring requirements of its own."""
_THRESHOLD = re.compile(r"""(?<![\w.`'"])threshold(?![\w.])""")


def for_command(file: SettingsFile, command: str) -> Tree:
    """A file's settings, with its `check` section either at the top level or left out."""
    content = dict(file.content)
    if not isinstance(own := content.pop(CHECK, None) or {}, dict):
        raise InputError(f"{file.path}: `{CHECK}` must hold settings, such as `logs: drives`.")
    return dict(merged(content, own)) if command == CHECK else content


def for_logs(tree: Tree) -> Tree:
    """The values of `CheckOptions`, from all the settings of a project."""
    _refuse_unknown(tree)
    if tree["logs"] in (None, MISSING):
        raise InputError("Name the logs to judge: logs=FILE or logs=FOLDER.")
    if tree["system"].get("requirements") in (None, MISSING, {}):
        raise InputError(
            "There are no requirements to judge by. Write system.requirements in falsify.yaml, or type "
            "\"system.requirements='always gap > 2'\"."
        )
    own = [key for key in CheckOptions.model_fields if key != "system"]
    values = resolve(
        tree, [*((key,) for key in own), *(("system", key) for key in Specification.model_fields)]
    )
    kept = {key: values[key] for key in (*own, "variables") if key in values}
    return kept | {"system": _specification(values["system"])}


def _refuse_unknown(tree: Tree) -> None:
    """A misspelt `duration` or `threshold` must not go unnoticed."""
    of_systems = {key for system in built_in("system").values() for key in system.model_fields}
    unknown = tree.keys() - {"config", *Settings.model_fields, *CheckOptions.model_fields}
    unknown |= {f"system.{key}" for key in tree["system"].keys() - of_systems}
    if unknown:
        raise InputError(f"Unknown key '{min(map(str, unknown))}'. See `falsify check --help`.")


def _specification(system: Tree) -> Tree:
    """The formulas as the system reads them: a built-in one has defaults, and may know some by name."""
    given = {key: system[key] for key in Specification.model_fields if key in system}
    field = option("system", system["name"]).model_fields.get("requirements")
    if isinstance(
        named := given["requirements"], dict
    ):  # As in a run, a default that is left out is removed.
        defaults = field.default if field and isinstance(field.default, dict) else {}
        given["requirements"] = dict.fromkeys(defaults) | in_force(named)
    if field is None:
        return given
    declared: Any = Annotated[field.annotation, field]
    model = create_model("Own", __base__=Section, requirements=declared)
    texts = check(model, {"requirements": given["requirements"]}, "system").model_dump()["requirements"]
    if field.annotation != BuiltInRequirements:
        return given | {"requirements": texts}
    # Such a system has its threshold as a term of the formulas, and not as a tolerance.
    value = f"({given.get('threshold', 0.0)})"
    return {"requirements": {name: _THRESHOLD.sub(value, text) for name, text in in_force(texts).items()}}
