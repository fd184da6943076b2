"""`resume=true`: what a folder already holds, and whether these settings may carry on from it."""

import shlex
from collections.abc import Mapping

from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations
from falsify.core.settings import FREE_KEYS, Settings
from falsify.store.origin import FILES, changes, require_same_columns
from falsify.store.run_folder import RunFolder, stored_form


def require_same(folder: RunFolder, settings: Settings, command: str, digests: Mapping[str, str]) -> None:
    """Results of two problems, or of two searches, must never end up in one table."""
    refusal, stored = f"Cannot resume {folder.path}", folder.read_config()
    earlier = (folder.read_json("summary.json", quiet=True) or {}).get("command", command)
    if earlier != command:
        raise InputError(f"{refusal} with `falsify {command}`: it was made by `falsify {earlier}`.")
    for key, old, new in changes(stored, stored_form(settings.stored()), settings):
        if key.partition(".")[0] not in (*FREE_KEYS, "out"):
            config = shlex.quote(f"config={folder.path / 'config.yaml'}")
            raise InputError(
                f"{refusal}: {key} was {old!r} and is now {new!r}, and only {', '.join(FREE_KEYS)} may change. "
                f"Carry on as it was with {config}, or choose a new out=DIR."
            )
    if not (folder.path / "evaluations.npz").exists():
        return
    require_same_columns(stored, settings)
    if command == "estimate" and stored.get("budget") != settings.budget:
        raise InputError(
            f"{refusal}: an estimate plans its stages for its budget, which was {stored.get('budget')}. "
            "For another budget, choose a new out=DIR."
        )
    for key, digest in (folder.read_json(FILES) or {}).items():
        if digests.get(key) != digest:
            raise InputError(
                f"{refusal}: the file that {key} names has changed. Choose a new out=DIR; or, if the change "
                f"cannot alter any result, delete {folder.path / FILES}."
            )


def earlier_results(folder: RunFolder, budget: int) -> Evaluations | None:
    if not (folder.path / "evaluations.npz").exists():
        return None
    evaluations = folder.read_evaluations()
    if len(evaluations) > budget:
        raise InputError(
            f"Cannot resume {folder.path} with budget={budget}: it already holds {len(evaluations)} simulations."
        )
    return evaluations
