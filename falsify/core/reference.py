"""How settings name the user's code: `FILE.py:NAME` or `package.module:NAME`."""

import pickle
import sys
import sysconfig
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ValidationInfo, WrapValidator

from falsify.core.errors import InputError

UNNAMED = "__python__"
"""The source in the reference of an object that no file holds by name, such as a lambda."""


class Bound(str):
    """A reference that carries its object, which the Python API was given. Only the text is stored."""

    _get: Callable[[], Any]

    def __new__(cls, text: str, get: Callable[[], Any]) -> Self:
        reference = super().__new__(cls, text)
        reference._get = get
        return reference

    @cached_property
    def target(self) -> Any:
        return self._get()

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process unpickles the object when it first needs it, since that may run the user's imports."""
        try:
            return Bound, (str(self), partial(pickle.loads, pickled(self.target)))
        except Exception as error:
            raise InputError(
                f"Cannot send {self} to another process: {type(error).__name__}: {error}. Open files, locks and "
                "connections inside the function, or drop workers, system.timeout and dask.scheduler."
            ) from error


def is_live(reference: str) -> bool:
    """Whether it stands for an object of the Python API, rather than for code that any process can load."""
    return isinstance(reference, Bound) or reference.startswith(f"{UNNAMED}:")


def pickled(target: Any) -> bytes:
    """The user's own module goes by value: elsewhere it may not import, or not be as it is here."""
    import cloudpickle

    name = getattr(getattr(target, "func", target), "__module__", None) or ""
    file = getattr(sys.modules.get(name), "__file__", None)
    installed = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
    with ExitStack() as stack:
        if (
            file
            and not file.startswith(installed)
            and name not in cloudpickle.list_registry_pickle_by_value()
        ):
            cloudpickle.register_pickle_by_value(sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        return cloudpickle.dumps(target)


def reference_if(is_code: Callable[[str], object]) -> WrapValidator:
    """For text that names code if it passes this test. The validation's context has the objects to bind."""

    def validate(value: Any, as_text: Callable[[Any], str], info: ValidationInfo) -> str:
        if isinstance(value, Bound):
            return value
        if (text := as_text(value)) in (objects := info.context or {}):
            return Bound(text, lambda: objects[text])
        if not is_code(text):
            return text
        source, _, name = text.rpartition(":")
        if not source or not name:
            raise ValueError("write it as FILE.py:NAME or package.module:NAME")
        return f"{Path(source).expanduser().absolute()}:{name}" if source.endswith(".py") else text

    return WrapValidator(validate)


Reference = Annotated[str, reference_if(lambda text: True)]
"""With the file's path made absolute."""
