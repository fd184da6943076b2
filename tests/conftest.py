"""Tests use a cache of their own, made anew for each session and shared by its workers."""

import os
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from falsify.execution.runtime import configure_jax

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
    parser.addoption("--exhaustive", action="store_true", help="Also run the slow tests, and every mutation.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A file's tests run in one worker, and so do all that read exports, since they share what was compiled."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(
                pytest.mark.xdist_group("exports" if hasattr(item.module, "exports") else item.path.stem)
            )
        if item.get_closest_marker("exhaustive") and not config.getoption("--exhaustive"):
            item.add_marker(pytest.mark.skip(reason="needs --exhaustive"))


def pytest_unconfigure():
    if _ours:
        shutil.rmtree(os.environ["FALSIFY_CACHE"], ignore_errors=True)
