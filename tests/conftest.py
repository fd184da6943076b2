"""Tests use a cache of their own, made anew for each session and shared by its workers."""

import os
import shutil
import tempfile

from hypothesis import HealthCheck, settings

from falsify.core.runtime import configure_jax

_ours = "FALSIFY_CACHE" not in os.environ
if _ours:
    os.environ["FALSIFY_CACHE"] = tempfile.mkdtemp(prefix="falsify-tests-")
os.environ.setdefault(
    "OPENBLAS_NUM_THREADS", "1"
)  # Two workers on two cores would otherwise spin against each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
configure_jax()

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--all-mutations", action="store_true", help="Try every mutation of the gates, not a sample."
    )


def pytest_unconfigure():
    if _ours:
        shutil.rmtree(os.environ["FALSIFY_CACHE"], ignore_errors=True)
