"""A run records what the user set, so an override on it equals the same override alone."""

import dataclasses

import pytest

from tests.support.helpers import ROOT
from trpo_kfac import InputError
from trpo_kfac.config import flat_values, given_values, load_config, nested_values, yaml_text
from trpo_kfac.envs.resolver import resolve
from trpo_kfac.envs.spaces import Space, Spaces
from trpo_kfac.experiments.sweeps.grid import axes_of, expand
from trpo_kfac.storage.checkpoint import Checkpoint
from trpo_kfac.storage.store import CheckpointStore
from trpo_kfac.training.api import new_run_settings
from trpo_kfac.training.resume import resume_point

SPRITES = ["images", "large images", "discrete actions", "a changing background"]
BOX = Space("Box", (1,), "float32", (-1.0,), (1.0,))
WITH_GOALS = Spaces(BOX, BOX, has_goals=True)


def stored_run(path, words, spaces=WITH_GOALS):
    """A folder as a run leaves it, without the training."""
    settings = nested_values(resolve(given_values(None, words), spaces))
    path.mkdir()
    CheckpointStore(path).save(Checkpoint(0, 0, settings, spaces.to_json(), {"learner": {}, "agent": {}}), None)
    (path / "config.yaml").write_text(yaml_text.dump(settings))
    return path


@pytest.mark.parametrize(
    ("words", "kinds"),
    [
        (["algo=knac"], ["goals"]),
        (["algo=sac", "gamma=0.95"], ["goals"]),
        (["kfac.damping=0.003", "critic.epochs=4"], []),  # both are set to their defaults
        ([], SPRITES),
        (["algo=a2c", "exploration.adaptive=false"], ["atari", "images", "discrete actions"]),
    ],
)
@pytest.mark.parametrize(
    "word", ["seed=1", "algo=ppo", "algo=trpo", "gamma=0.9", "exploration.adaptive=true", "policy.torso=nature"]
)
def test_an_override_on_a_stored_config_equals_the_override_alone(words, kinds, word):
    stored = nested_values(load_config(None, words, kinds))
    assert nested_values(load_config(stored, [word])) == nested_values(load_config(None, [*words, word], kinds))


def test_another_env_brings_its_own_defaults():
    vector_env = dataclasses.replace(WITH_GOALS, copies=1024)
    stored = nested_values(resolve({"algo": "knac"}, vector_env))
    assert load_config(stored).env.num_envs == 1024
    assert resolve(given_values(stored, None), Spaces(BOX, BOX)) == resolve({"algo": "knac"}, Spaces(BOX, BOX))


def test_acktr_damps_more_where_many_numbers_are_observed_but_not_for_many_categories():
    narrow, wide, categories = (
        resolve({}, Spaces(observation, BOX)).kfac.damping
        for observation in (BOX, Space("Box", (300,)), Space("Discrete", (), "int64", categories=(300,)))
    )
    assert narrow == categories < wide


def test_an_edited_value_counts_as_set_and_changes_no_other():
    config = load_config(None, ["algo=ppo"])
    stored = {**nested_values(config), "gamma": 0.9}
    assert flat_values(load_config(stored)) == {**flat_values(config), "gamma": 0.9}
    assert load_config(stored, ["algo=trpo"]).gamma == 0.9


def test_a_resume_keeps_the_envs_defaults_and_what_the_learner_depends_on(tmp_path):
    run = stored_run(tmp_path / "run", ["algo=knac"], dataclasses.replace(WITH_GOALS, copies=64))
    before = load_config(run / "config.yaml")
    same, _ = resume_point(run, None, None, None, False)
    assert nested_values(same) == nested_values(before)
    changed, _ = resume_point(run, ["replay.hindsight=false"], None, None, False)
    assert changed.gamma == load_config(None, ["algo=knac"]).gamma != before.gamma
    assert changed.rewards.scale == before.rewards.scale

    run = stored_run(tmp_path / "acktr", [])
    changed, _ = resume_point(run, ["exploration.adaptive=false"], None, None, False)
    assert (changed.exploration.novelty, changed.critic.optimizer) == (0, "eigen_adam")
    with pytest.raises(InputError, match="algo"):
        resume_point(run, ["algo=ppo"], None, None, False)


def test_init_from_brings_what_was_set_and_lets_defaults_follow(tmp_path):
    run = stored_run(tmp_path / "run", ["algo=knac", "kfac.damping=0.5"])
    given, _ = new_run_settings(None, [f"init_from={run}"])
    assert resolve(given, WITH_GOALS).gamma == load_config(run / "config.yaml").gamma
    given, _ = new_run_settings(None, [f"init_from={run}", "replay.hindsight=false"])
    config = resolve(given, WITH_GOALS)
    assert (config.gamma, config.kfac.damping) == (load_config(None, ["algo=knac"]).gamma, 0.5)


def test_a_sweep_over_a_stored_config_has_the_trials_of_the_same_words(tmp_path):
    run = stored_run(tmp_path / "run", ["algo=knac", "steps=5000"])
    over = expand(str(run / "config.yaml"), axes_of(["algo=ppo,sac"]), 2)
    assert over == expand(None, axes_of(["steps=5000", "algo=ppo,sac"]), 2)


def test_the_header_brings_no_code_past_the_check_for_trust(tmp_path):
    run = stored_run(tmp_path / "run", [])
    settings = nested_values(load_config(run / "config.yaml"))
    settings["env"]["id"] = settings["resolved_from"]["env_defaults"]["env.id"] = "theirs:Env"
    (run / "config.yaml").write_text(yaml_text.dump(settings))
    with pytest.raises(InputError, match="--trust"):
        resume_point(run, None, None, None, False)
    (tmp_path / "short.yaml").write_text("resolved_from: {}\nenv.id: theirs:Env")
    with pytest.raises(InputError, match="--trust"):
        new_run_settings(tmp_path / "short.yaml", None)


@pytest.mark.parametrize("header", [3, {"set_keys": [3]}, {"env_defaults": []}, {"env_defaults": {"replay.size": 0}}])
def test_a_damaged_header_is_refused(header):
    with pytest.raises(InputError, match=r"resolved_from|replay\.size"):
        load_config({"resolved_from": header})


def test_the_defaults_of_a_run_with_no_record_are_inferred():
    stored = nested_values(load_config(None, ["algo=knac"], ["goals"]))
    del stored["resolved_from"]
    assert load_config(stored, ["algo=ppo"], ["goals"]) == load_config(None, ["algo=ppo"], ["goals"])


def test_a_released_runs_defaults_are_still_inferred_after_it_is_stored_again():
    path = ROOT / "tests/data/runs_v4/knac/config.yaml"
    again = nested_values(load_config(path))
    assert load_config(again, ["algo=ppo"]) == load_config(path, ["algo=ppo"])
    assert load_config(again, ["algo=ppo"]).policy.activation == "tanh"
