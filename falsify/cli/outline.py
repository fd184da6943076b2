"""An option's settings without the rest of its module, whose imports take over a second.

This only makes a refusal quick. The command checks everything again with the whole modules.
"""

import ast
import importlib.util
import sys
from functools import cache
from types import ModuleType

_SETTINGS = frozenset({"Config", "CONTROLLERS", "PRIORS"})
_SLOW = ("falsify.priors", "falsify.game")
"""What settings borrow from these packages is outlined in turn."""


@cache
def outline(name: str, wanted: frozenset[str] = _SETTINGS) -> ModuleType:
    """A module of only those top-level statements that the wanted names need."""
    spec = importlib.util.find_spec(name)
    source = getattr(spec and spec.loader, "get_source", lambda _: None)(name)
    if name in sys.modules or not source:
        return importlib.import_module(name)
    statements, needed, before = ast.parse(source).body, wanted, frozenset[str]()
    while needed != before:
        kept = [statement for statement in statements if _binds(statement) & needed]
        used = {node.id for statement in kept for node in ast.walk(statement) if isinstance(node, ast.Name)}
        before, needed = needed, needed | used
    module = ModuleType(name)
    for statement in kept:
        if isinstance(statement, ast.ImportFrom) and (origin := statement.module or "").startswith(_SLOW):
            for alias in statement.names:
                if (bound := alias.asname or alias.name) in needed:
                    setattr(module, bound, _borrowed(origin, alias.name))
        else:
            exec(compile(ast.Module([statement], []), name, "exec"), vars(module))
    return module


def _borrowed(origin: str, name: str) -> object:
    return (
        outline(f"{origin}.{name}") if origin in _SLOW else getattr(outline(origin, frozenset({name})), name)
    )


def _binds(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.partition(".")[0] for alias in statement.names}
    if isinstance(statement, ast.ClassDef | ast.FunctionDef):
        return {statement.name}
    return {
        node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store
    }
