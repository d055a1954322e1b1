"""Which of its source's settings `init_from` inherits."""

import pytest

import trpo_kfac
from tests.support.helpers import ROOT, TINY
from tests.support.toy_envs import Target
from trpo_kfac.config import load_config
from trpo_kfac.training.api import new_run_settings


def test_one_unnamed_factory_is_not_taken_for_another(tmp_path):
    trpo_kfac.train(TINY, ["steps=32", "env.max_episode_steps=3"], tmp_path, env=lambda: Target(), progress=False)
    given, _ = new_run_settings(None, [f"init_from={tmp_path}"], lambda: Target())
    assert "env.max_episode_steps" not in given and "env.kwargs" not in given


@pytest.mark.parametrize("is_in_the_file", [False, True])
def test_the_algorithm_is_inherited_where_every_given_key_applies_to_it(is_in_the_file):
    settings = {"init_from": f"{ROOT}/tests/data/runs_v4/knac", "replay.size": 50000}
    given, _ = new_run_settings(*((settings, None) if is_in_the_file else (None, settings)), trust=True)
    config = load_config(given)
    assert (config.algo, config.replay.size) == ("knac", 50000)


def test_a_key_of_another_algorithm_is_still_refused(tmp_path):
    with pytest.raises(trpo_kfac.InputError, match=r"replay\.size"):
        trpo_kfac.train(
            {"init_from": f"{ROOT}/tests/data/runs_v4/acktr", "replay.size": 50000}, out=tmp_path, trust=True
        )
