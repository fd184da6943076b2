import os
import subprocess
import sys


def test_damaged_compiled_code_is_replaced_in_silence(tmp_path):
    code = """
import pathlib, sys
from falsify.execution.runtime import configure_jax
configure_jax()
import jax
run = lambda: jax.clear_caches() or print(jax.jit(lambda x: x + 1)(1))
run()
(entry,) = pathlib.Path(sys.argv[1]).glob("compiled/*-cache")
configure_jax()
entry.write_bytes(entry.read_bytes()[:50])  # A sound entry is still there.
run()
configure_jax()  # as the next command does
run()
print(entry.stat().st_size > 50)
"""
    plain = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    environment = plain | {"FALSIFY_CACHE": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    ended = subprocess.run(
        [sys.executable, "-c", code, tmp_path], env=environment, capture_output=True, text=True
    )
    assert ended.stdout.split() == ["2", "2", "2", "True"]
    assert "cache" not in ended.stderr
