"""From words on the command line to one config, by Hydra, with its errors put plainly."""

import difflib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any, cast

from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_automatic_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from falsify.cli.help import choices
from falsify.cli.project import OPTIONS, refuse_shadowed
from falsify.cli.settings_file import apply_file, file_choices, given
from falsify.core.errors import InputError
from falsify.core.nested import leaves
from falsify.core.settings import GROUPS

_OPEN_SECTIONS = (
    "controller.params.",
    "system.inputs.",
    "system.requirements.",
    "system.kwargs.",
    "ev.signals.",
    "tune.",
    "keep.",
)
_PATHS = ("out", "source", "baseline", "suite", "config", "start_from", "log", "location")
_NOT_PLAIN = re.compile(r"null$|$|['\"[]|.*\$\{|(range|choice)\(")

Memo = dict[tuple[str, ...], DictConfig]
"""Configs composed so far. Composing takes as long as a short search, so jobs that differ by seed share it."""


def quoted(text: object) -> str:
    return QuotedString(str(text), Quote.single).with_quotes()


@contextmanager
def hydra_app(overrides: Sequence[str], root: str = "config") -> Iterator[Hydra]:
    """Hydra itself, not `hydra.main`, which drops jobs' results and exits with 1 on bad input."""
    GlobalHydra.instance().clear()
    refuse_shadowed(overrides)
    search_path = create_automatic_config_search_path(None, None, "pkg://falsify.conf")
    if OPTIONS.is_dir():
        search_path.prepend("user", f"file://{OPTIONS.absolute()}", SearchPathQuery(provider="schema"))
    app = Hydra.create_main_hydra2("falsify", search_path)
    try:
        yield app
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_explain(error, app, overrides, root)) from error
    finally:
        GlobalHydra.instance().clear()


def quote_paths(words: Sequence[str]) -> list[str]:
    """2027_01 is a folder's name, not the number 202701."""
    return [
        f"{key}={','.join(map(quoted, value.split(',')))}"
        if key in _PATHS and not _NOT_PLAIN.match(value)
        else word
        for word in words
        for key, _, value in [word.partition("=")]
    ]


def expand(words: Sequence[str]) -> list[str]:
    """Hydra's overrides for these words: `controller=my.py:Mine` and `config=FILE` stand for several."""
    overrides = []
    for word in quote_paths(words):
        key, _, value = word.partition("=")
        if key == "controller" and ":" in value and not value.startswith("{"):
            overrides += ["controller=custom", f"controller.source={value}"]
        elif key.startswith(_OPEN_SECTIONS):
            overrides.append(f"++{word}")  # Only the user knows these keys.
        else:
            overrides.append(word)
    return file_choices(overrides) + overrides


def compose(
    words: Sequence[str], root: str = "config", base: Path | None = None, memo: Memo | None = None
) -> dict[str, Any]:
    """Each wins over the one before: the defaults, the file `base`, `config=FILE`, the words."""
    overrides = expand(words)
    if base:
        overrides = file_choices(overrides, str(base)) + overrides
    memo = {} if memo is None else memo
    key = tuple("seed" if re.fullmatch(r"seed=\d+", word) else word for word in overrides)
    if key in memo:
        config = deepcopy(memo[key])
        if (seed := given(overrides).get("seed", "")).isdecimal():
            config.seed = int(seed)
        return _resolve(config)
    with hydra_app(overrides, root) as app:
        memo[key] = config = _compose(app, overrides, root)
        with open_dict(config):
            config.pop("hydra", None)
            path = config.pop("config", None)
            if base:
                apply_file(config, str(base), overrides)
            if path:
                apply_file(config, str(path), overrides, over_stored=bool(base))
    return _resolve(config)


def defaults(words: Sequence[str]) -> dict[str, Any]:
    """By dotted key, the settings that these words' options bring."""
    overrides = expand(words)
    with hydra_app(overrides) as app:
        tree: Any = OmegaConf.to_container(_compose(app, overrides, "config"))
    del tree["hydra"]
    return {".".join(key): value for key, value in leaves(tree) if key[-1] != "name"}


def _resolve(config: DictConfig) -> dict[str, Any]:
    try:
        return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
    except OmegaConfBaseException as error:
        reason = str(error).splitlines()[0]
        missing = reason.startswith("Missing mandatory")
        raise InputError(
            f"{error.full_key} needs a value." if missing else f"{error.full_key}: {reason}"
        ) from error


def _compose(app: Hydra, overrides: Sequence[str], root: str) -> DictConfig:
    return app.compose_config(root, list(overrides), RunMode.RUN, from_shell=True)


def _explain(error: Exception, app: Hydra, overrides: Sequence[str], root: str) -> str:
    message = str(error).strip()
    if isinstance(error, OverrideParseException):
        return f"Cannot read '{error.override}'. Write key=value, and quote odd characters: \"key='a (b)'\"."
    if (found := re.search(r"Could not find '(\w+)/([^']*)'", message)) and found[1] in GROUPS:
        if found[1] == "controller" and found[2].endswith(".py"):
            return f"Name the class in the file: controller={found[2]}:CLASS."
        return f"Unknown {found[1]} '{found[2]}'. Choose from: {', '.join(choices(found[1]))}."
    if found := re.search(r"Could not find 'hydra/launcher/([^']*)'", message):
        installed = ", ".join(app.config_loader.get_group_options("hydra/launcher"))
        extra = "" if "joblib" in installed else " For more: pip install 'falsify-autonomy[sweeps]'"
        return f"Unknown launcher '{found[1]}'. Choose from: {installed}.{extra}"
    if found := re.search(r"Ambiguous value for argument '(.*)'", message):
        return f"'{found[1]}' has several values. Add -m to sweep over them, or write a list in [brackets]."
    if found := re.search(r"Could not override '([^']*)'", message):
        return _unknown_key(found[1], app, overrides, root)
    return " ".join(f"{message} {error.__cause__ or ''}".split("Config search path")[0].split())


def _unknown_key(key: str, app: Hydra, overrides: Sequence[str], root: str) -> str:
    chosen = [word.split(",")[0] for word in overrides if word.partition("=")[0] in GROUPS.keys() - {key}]
    section, where = _compose(app, chosen, root), "The top level"
    *parents, name = key.split(".")
    for part in parents:
        if not isinstance(section.get(part), DictConfig):
            name = part
            break
        section = section[part]
        where = f"{part}={section.name}" if "name" in section else part
    known = [str(item) for item in section if item not in ("hydra", "name")]
    close = difflib.get_close_matches(name, known, n=1)
    hint = f" Did you mean '{close[0]}'?" if close and close[0] != name else ""
    if not hint and where == "controller=custom":
        hint = f" To pass it to your class, write controller.params.{name}."
    return f"Unknown key '{key}'.{hint} {where} has: {', '.join(known) or 'no settings'}."
