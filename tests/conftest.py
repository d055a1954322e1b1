import itertools
import os
import signal
import tempfile

import pytest

import trpo_kfac
from tests.support.cluster import Cluster
from tests.support.helpers import TINY


def pytest_configure(config):
    """Under nohup, every process that a test starts would ignore SIGHUP, which some tests send."""
    records = tempfile.TemporaryDirectory()  # the tests' runs must not be noted as the user's own
    config.add_cleanup(records.cleanup)
    os.environ["XDG_STATE_HOME"] = records.name
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *arguments: None)  # unlike SIG_IGN, a handler is not inherited


@pytest.fixture(autouse=True)
def no_curves(monkeypatch):
    """Drawing takes longer than a toy run. The command-line tests, in their own processes, do draw."""
    monkeypatch.setattr("trpo_kfac.training.run_writer.draw_curve", lambda *arguments: None)


@pytest.fixture(autouse=True)
def no_checkpoints_by_the_clock(monkeypatch):
    """Or the checkpoint that a killed run leaves would depend on the machine's load."""
    monkeypatch.setattr("trpo_kfac.training.checkpoints.monotonic", lambda: 0.0)


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as running:
        yield running


@pytest.fixture(autouse=True)
def cluster_for_those_on_ray(request):
    if request.node.get_closest_marker("xdist_group"):
        request.getfixturevalue("cluster")


@pytest.fixture
def train(tmp_path):
    """Train a toy run into a new folder."""
    numbers = itertools.count()

    def run(*overrides, **keywords):
        return trpo_kfac.train(TINY, overrides, tmp_path / f"run{next(numbers)}", progress=False, **keywords)

    return run
