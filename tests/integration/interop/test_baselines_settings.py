"""A zoo's hyperparameter file as CONFIG."""

import json

import pytest

import trpo_kfac
from tests.support.helpers import load_foreign
from trpo_kfac import InputError
from trpo_kfac.config.load import flat_values

ENTRIES = """
atari:
  policy: CnnPolicy
  env_wrapper: [stable_baselines3.common.atari_wrappers.AtariWrapper]
  frame_stack: 4
  n_timesteps: !!float 1e7
CartPole-v1: &pole
  policy: 'MlpPolicy'
  n_timesteps: !!float 1e5
  n_envs: 4
Hopper-v3:
  <<: *pole
  normalize: "{'norm_obs': True, 'norm_reward': False}"
  learning_rate: lin_2.5e-4
  batch_size: 64
  n_steps: 512
  use_sde: true
  policy_kwargs: "dict(log_std_init=-2,
                       activation_fn=nn.ReLU, net_arch=[32, dict(pi=[16], vf=[])])"
"""


def settings(tmp_path, name, *overrides, text=ENTRIES):
    (tmp_path / name).write_text(text)
    return flat_values(load_foreign(tmp_path / name, overrides))


def test_an_entry_lies_over_its_librarys_defaults_and_what_is_left_is_listed(tmp_path, capsys):
    expected = {
        "algo": "ppo",
        "steps": 100_000,
        "env.num_envs": 4,
        "rollout.steps": 512,
        "ppo.minibatches": 32,
        "ppo.epochs": 10,
        "ppo.learning_rate": 2.5e-4,
        "ppo.schedule": "linear",
        "exploration.novelty": 0,
        "inputs.normalize": True,
        "rewards.scale": "none",
        "policy.log_std": 0,
        "gamma": 0.9,
        "policy.hidden": [32, 16],
        "critic.hidden": [32],
        "critic.activation": "relu",
    }
    found = settings(tmp_path, "ppo.yml", "env.id=Hopper-v4", "gamma=0.9")
    assert {name: found[name] for name in expected} == expected
    said = capsys.readouterr().err
    assert "that of Hopper-v3 is used" in said and "not used: use_sde=True, policy_kwargs.log_std_init=-2." in said


@pytest.mark.parametrize(
    ("name", "env", "key", "value"),
    [
        ("ppo2.yml", "CartPole-v1", "ppo.minibatches", 4),
        ("acktr.yml", "CartPole-v1", "acktr.kl_target", 0.0005),
        ("sac.yml", "CartPole-v1", "sac.updates_per_step", 0.25),
        ("a2c.yml", "Pong-v5", "policy.hidden", [512]),
    ],
)
def test_each_file_has_its_algorithms_defaults(tmp_path, capsys, name, env, key, value):
    assert settings(tmp_path, name, f"env.id={env}")[key] == value and "warning" not in capsys.readouterr().err


@pytest.mark.parametrize("name", ["acktr", "a2c", "ppo", "trpo"])
def test_an_entry_trains_without_a_warning(tmp_path, capsys, name):
    (tmp_path / "mine.yml").write_text(ENTRIES)
    trpo_kfac.train(
        tmp_path / "mine.yml", ["env.id=CartPole-v1", f"algo={name}", "steps=1", "rollout.steps=16"], tmp_path / "run"
    )
    assert "warning" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "overrides", "change", "cause"),
    [
        ("ppo.yml", "steps=1", "", "Add env.id"),
        ("ppo.yml", "env.id=Hoper-v4", "", "no entry for Hoper-v4.* Did you mean 'Hopper-v3'"),
        ("dqn.yml", "env.id=Hopper-v4", "", "Name their algorithm"),
        ("ppo.yml", "env.id=Hopper-v4 algo=sac", "", "don't suit"),
        ("ppo.yml", "env.id=Hopper-v4", "open('sprung', 'w')", "Only dicts of numbers"),
    ],
)
def test_refusals(tmp_path, name, overrides, change, cause):
    with pytest.raises(InputError, match=cause):
        settings(tmp_path, name, *overrides.split(), text=ENTRIES.replace("nn.ReLU", change or "nn.ReLU"))


def entry(name, **values):
    return json.dumps({name: {"policy": "MlpPolicy", "n_timesteps": 640, **values}})[1:-1] + "\n"


@pytest.mark.parametrize(("env", "torso"), [("FrozenLake-v1", "mlp"), ("Pusher-v5", "mlp"), ("Pong-v5", "nature")])
def test_only_atari_gets_its_entry_and_any_other_env_the_default(tmp_path, env, torso):
    assert settings(tmp_path, "ppo.yml", f"env.id={env}", text=ENTRIES + entry("default"))["policy.torso"] == torso
    with pytest.raises(InputError, match="no entry for Pusher-v5"):
        settings(tmp_path, "ppo.yml", "env.id=Pusher-v5")


@pytest.mark.parametrize(
    ("name", "theirs", "ours"),
    [
        ("ppo_lstm", {"policy": "MlpLstmPolicy", "n_envs": 4}, {"rollout.steps": 128, "ppo.minibatches": 4}),
        ("sac", {"train_freq": [64, "step"], "gradient_steps": 64}, {"sac.updates_per_step": 1}),
        ("sac", {"train_freq": [1, "episode"], "gradient_steps": -1}, {"sac.updates_per_step": 1}),
        (
            "sac",
            {"ent_coef": "0.01", "n_steps": 3},
            {"sac.temperature": 0.01, "sac.temperature_rate": 0, "sac.return_steps": 3},
        ),
        ("sac", {"ent_coef": "auto_0.1"}, {"sac.temperature": 0.1, "sac.temperature_rate": 3e-4}),
        ("a2c", {"learning_rate": "lin_0.001"}, {"critic.schedule": "linear", "critic.max_gradient_norm": 0.5}),
        ("ppo", {"max_grad_norm": 5}, {"ppo.max_gradient_norm": 5, "critic.max_gradient_norm": 5}),
        ("trpo", {"learning_rate": "lin_0.001"}, {"critic.schedule": "linear", "trpo.kl_schedule": "constant"}),
    ],
)
def test_a_setting_means_what_it_means_there(tmp_path, name, theirs, ours):
    found = settings(tmp_path, f"{name}.yml", "env.id=Pendulum-v1", text=entry("Pendulum-v1", **theirs))
    assert {key: found[key] for key in ours} == ours


def test_updates_for_each_episode_are_refused(tmp_path):
    text = entry("Pendulum-v1", train_freq=[1, "episode"], gradient_steps=50)
    with pytest.raises(InputError, match=r"train_freq.*gradient_steps=50"):
        settings(tmp_path, "sac.yml", "env.id=Pendulum-v1", text=text)
