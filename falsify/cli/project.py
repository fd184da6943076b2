"""The project's own settings: `falsify.yaml` in the working folder."""

import sys
from collections.abc import Sequence

from falsify.cli.options import chooses, load_options
from falsify.cli.settings_file import PROJECT_FILE, read_file
from falsify.cli.tree import option_name
from falsify.cli.words import given


def with_project_file(words: Sequence[str]) -> list[str]:
    """Adds `config=falsify.yaml`, unless the words name another file or a system that it is not about."""
    keys = given(words)
    if "config" in keys or not PROJECT_FILE.is_file():
        return list(words)
    ours = option_name(read_file(PROJECT_FILE).content.get("system"))
    if added := [word for word in words if word.startswith("+") and "," not in word and chooses(word)]:
        keys = load_options(added, "config").appended_choices | keys
    if ours and keys.get("system", ours) != ours:
        print(f"Not reading {PROJECT_FILE}, which is for system={ours}.", file=sys.stderr)
        return list(words)
    print(f"Reading {PROJECT_FILE}.", file=sys.stderr)
    return [f"config={PROJECT_FILE}", *words]
