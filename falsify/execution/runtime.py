"""How JAX should run. Set through the environment, so that runs without JAX never import it."""

import importlib
import os
import sys
import warnings
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from falsify.core.cache import cache_folder, trim

# XLA on a CPU compiles a loop that touches fewer bytes than this into one kernel, and otherwise launches
# its body's kernels one by one. A closed loop is thousands of tiny kernels: fused, MPPI is 3 times as fast.
# Do not add xla_cpu_prefer_vector_width=512, though it is faster: with it jaxlib 0.10.2 gave wrong results,
# and different ones from call to call, in the gradient of a scan.
_FUSE_LOOPS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=16000000"


def uses_float64() -> bool:
    """Whether JAX is set to 64 bits in this process, or would be on being imported."""
    if "jax" in sys.modules:
        return bool(sys.modules["jax"].enable_x64.value)
    return os.environ.get("JAX_ENABLE_X64", "").lower() in ("1", "true", "t", "yes", "y", "on")


def configure_jax() -> None:
    """Call before JAX is imported. Whatever the user has set stays."""
    compiled = cache_folder() / "compiled"
    defaults = {
        "JAX_COMPILATION_CACHE_DIR": str(compiled),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",  # Even the least takes longer than to read it.
        "JAX_DEFAULT_MATMUL_PRECISION": "highest",  # GPUs would otherwise round products to 10 bits.
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # Parallel jobs of a sweep share one GPU.
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    flags = os.environ.get("XLA_FLAGS", "")
    if "xla_backend_extra_options" not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} {_FUSE_LOOPS}".strip()
    # An entry that cannot be read or written is compiled instead, which costs only time.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    with suppress(OSError):
        _remove_damaged(compiled)


def dispatch_inline() -> None:
    """For a process of our own that makes many short calls, each of which takes less than handing it to a thread.

    JAX reads this option as it makes its first array, and has no environment variable for it.
    """
    importlib.import_module("jax").config.update("jax_cpu_enable_async_dispatch", False)


def _remove_damaged(folder: Path) -> None:
    """Check the entries that were written since the last check.

    JAX writes an entry in place and never replaces one, so half an entry from a kill or a full disk would stay.
    """
    stamp = folder / "checked"
    since = stamp.stat().st_mtime if stamp.exists() else 0.0
    stamp.touch()
    new = [entry for entry in folder.glob("*-cache") if entry.stat().st_mtime >= since]
    for entry in new:
        try:
            _codec().decompress(entry.read_bytes())
        except Exception:  # Each codec has an error of its own.
            entry.unlink(missing_ok=True)
    if new:
        trim(folder)


def _codec() -> Any:
    """The one that JAX compresses its entries with."""
    for name in ("compression.zstd", "zstandard"):
        with suppress(ImportError):
            return importlib.import_module(name)
    return zlib
