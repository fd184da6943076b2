"""How JAX should run. Set through the environment, so that runs without JAX never import it."""

import os
import sys
import warnings

from falsify.core.cache import cache_folder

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
    defaults = {
        "JAX_COMPILATION_CACHE_DIR": str(cache_folder() / "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1",
        "JAX_CPU_ENABLE_ASYNC_DISPATCH": "false",  # Each of our threads runs its own chunk.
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
