"""Hooks that divide the cases between `make test` and `make test-more`, and common fixtures."""

import gc
import os
import sys
from contextlib import nullcontext
from unittest import mock

import pytest
import torch
from hypothesis import settings

from runner.cli import sweep
from runner.core import compiled
from runner.engine import run, training
from runner.parallel import torch_setup
from runner.parallel.cluster import connection
from tests.fakes import teams
from tests.fakes.gpu import stand_in_gpu
from tests.fakes.quick_hydra import speed_up_hydra

# Nothing may leave the machine. The second also turns off W&B's OpenTelemetry.
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a test that names its `make_test` cases, the other cases go to `make test-more`."""
    for item in items:
        marker = item.get_closest_marker("make_test")
        if marker and item.callspec.id not in marker.args:
            item.add_marker("more")


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem(name):
    """A named case that a test does not have would drop out of `make test` unseen."""
    items = yield
    if not isinstance(items, list) or not items:
        return items
    marker = items[0].get_closest_marker("make_test")
    if marker:
        cases = [item.callspec.id for item in items]
        if not marker.args or set(marker.args) - set(cases):
            pytest.fail(f"The make_test of {name} must name some of {cases}.", pytrace=False)
    return items


def pytest_collection_finish():
    """Keep the garbage collector from going through all of torch's objects again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def quick_endings(request, monkeypatch):
    """Skip the plot and the longer test that a run ends with: they would double most times."""
    if not request.node.get_closest_marker("whole_endings"):
        monkeypatch.setattr(run, "plot_curves", lambda folder: None)
        monkeypatch.setattr(training, "AUTO_BEST", 0)


@pytest.fixture(autouse=True)
def usual_kernels(monkeypatch):
    """A test starts with the kernels on, and its output does not tell whether it compiled them."""
    monkeypatch.setattr(torch_setup, "settings", torch_setup.ProcessSettings())
    monkeypatch.setattr(compiled, "_announce", lambda when: None)


@pytest.fixture(autouse=True)
def jobs_in_this_process(monkeypatch):
    """Here a sweep's jobs need not import torch anew. `tests.fakes.commands` runs real ones."""
    monkeypatch.setattr(sweep, "is_local", lambda hydra: False)


@pytest.fixture(autouse=True)
def quick_hydra(monkeypatch):
    speed_up_hydra(monkeypatch)


@pytest.fixture(autouse=True)
def no_ray(monkeypatch):
    """Ray is started only by the commands that `make test-cluster` runs in its namespaces."""

    def start(*_, **__):
        pytest.fail("This test would start Ray.")

    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setattr(connection, "_start", start)


@pytest.fixture
def gpu(monkeypatch):
    """The machine's GPU, or else a stand-in. What a run on it sets for the process is undone."""
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    with (
        mock.patch.dict(os.environ),
        nullcontext() if torch.cuda.is_available() else stand_in_gpu(),
    ):
        yield
    torch.set_deterministic_debug_mode("default")


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    """Each test runs in an empty folder, with nothing left over from the fakes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    teams.BUILT.clear()
    return tmp_path
