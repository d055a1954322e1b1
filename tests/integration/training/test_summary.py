"""What a run says of itself at its end."""

import re
import shlex

import pytest

import trpo_kfac
from tests.support.broken_envs import Walker
from tests.support.cases import slow_case
from tests.support.helpers import KNAC, TINY, assert_identical, printed_summary
from trpo_kfac.cli.main import main
from trpo_kfac.config import load_config
from trpo_kfac.storage import folder
from trpo_kfac.storage.store import open_source
from trpo_kfac.training import run_curve


@pytest.fixture
def finish(run_folders, capsys):
    """Trains on a `Walker`, and returns the run with its summary."""

    def run(*words):
        settings = ["env.id=tests.support.broken_envs:Walker", "eval.final=true", *words]
        return trpo_kfac.train(TINY, settings, next(run_folders)), printed_summary(capsys)

    return run


def steps_in(summary):
    return sum(int(each.replace(",", "")) for each in re.findall(r"(?:after|took) ([\d,]+) (?:more )?steps", summary))


@pytest.mark.parametrize("words", [["algo=a2c", "eval.every=2"], slow_case(KNAC)])
def test_it_accounts_for_every_call_of_the_simulator(finish, capsys, words):
    before = Walker.calls
    run, summary = finish(*words)
    assert steps_in(summary) == Walker.calls - before > run.metrics["timesteps"]
    trpo_kfac.resume(run.path, ["steps=256"])
    assert steps_in(printed_summary(capsys)) == Walker.calls - before


def test_random_play_is_shown_and_changes_nothing_that_is_learnt(finish, monkeypatch):
    run, summary = finish("algo=a2c", "env.kwargs.fault=wage")
    assert "Random play scores 10.00" in summary and "not clearly beaten" in summary
    without, short_summary = finish("algo=a2c", "env.kwargs.fault=wage", "eval.final=false")
    assert "andom play" not in short_summary
    for part in ("agent", "learner"):
        assert_identical(*(open_source(each.path).state[part] for each in (run, without)))

    figures = []
    new_figure = run_curve.new_figure
    monkeypatch.setattr(run_curve, "new_figure", lambda *a, **k: figures.append(new_figure(*a, **k)) or figures[0])
    run_curve.draw_curve(run.path, load_config(run.final.config))
    (line,) = (line for line in figures[0].axes[0].lines if line.get_label() == "random play")
    assert list(line.get_ydata()) == [10, 10]

    trpo_kfac.resume(run.path, ["steps=256", "env.kwargs.fault=unpaid", "eval.final=false"], progress=False)
    assert folder.random_return(run.path) is None


@pytest.mark.parametrize(
    ("fault", "word"), [("deaf", "no effect"), ("frozen", "never changed"), ("endless", "No episode has ended")]
)
def test_a_broken_env_gets_its_own_word_and_no_other(finish, fault, word):
    _, summary = finish("algo=a2c", "steps=640", f"env.kwargs.fault={fault}")
    assert [each for each in ("no effect", "never changed", "No episode has ended") if each in summary] == [word]


def test_a_rising_run_gives_the_command_that_goes_on(finish):
    run, summary = finish("env.id=tests.integration.training.test_summary:Drifting", "algo=a2c", "steps=640")
    assert "still rising" in summary
    assert main(shlex.split(summary.partition("To go on: ")[2])[1:]) == 0
    assert open_source(run.path).timesteps == 1280


def test_a_run_says_that_its_return_fell(finish):
    words = "env.id=tests.integration.training.test_summary:Drifting", "env.kwargs.rate=-1", "algo=a2c", "steps=640"
    _, summary = finish(*words)
    assert "fell" in summary and "--checkpoint best" in summary and "rising" not in summary


class Drifting(Walker):
    def __init__(self, rate=1.0):
        super().__init__()
        self.rate = rate
        self.age = 0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.age += 1
        return (observation, reward + self.rate * self.age, *rest)
