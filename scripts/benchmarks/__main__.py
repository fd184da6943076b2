"""Runs one benchmark, or with no name the one for MPPI's speed, and lists the rest."""

import ast
import importlib
import sys
from pathlib import Path

from falsify.execution.runtime import configure_jax


def available() -> dict[str, str]:
    """Each module that has a `main`, and the first line of its docstring."""
    found = {}
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py")):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        if any(isinstance(node, ast.FunctionDef) and node.name == "main" for node in tree.body):
            found[path.stem] = (ast.get_docstring(tree) or "").partition("\n")[0]
    return found


benchmarks, words = available(), sys.argv[1:]
listing = "scripts/benchmark NAME [--help]\n" + "\n".join(
    f"  {n:<20}{text}" for n, text in benchmarks.items()
)
if words and words[0] not in benchmarks:
    print(listing)
    sys.exit(0 if words[0] in ("-h", "--help") else 2)
configure_jax()
importlib.import_module(f"benchmarks.{words[0] if words else 'mppi'}").main(words[1:])
if not words:
    print(f"\nMore: {listing}")
