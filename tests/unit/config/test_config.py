import subprocess
import sys

import numpy as np
import pytest

from tests.support.helpers import ROOT
from trpo_kfac import InputError
from trpo_kfac.config import yaml_text
from trpo_kfac.config.load import load_config, nested_values, shipped_configs


def from_text(tmp_path, text, *overrides):
    path = tmp_path / "config.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_config(path, overrides)


@pytest.mark.parametrize(
    ("text", "value"), [("1e6", 10**6), ("1_000_000", 10**6), ("2.5E+5", 250_000), ("010", 10), ("'1e3'", 1000)]
)
def test_whole_numbers_are_read_as_meant(tmp_path, text, value):
    for config in (from_text(tmp_path, f"steps: {text}"), load_config(None, [f"steps={text}"])):
        assert config.steps == value and isinstance(config.steps, int)


def test_floats_and_booleans_are_read_as_meant(tmp_path):
    config = from_text(tmp_path, "kfac: {damping: 1e-3}\ninputs: {normalize: False}\nenv: {kwargs: {g: 1e-3, on_: no}}")
    assert (config.kfac.damping, config.inputs.normalize) == (0.001, False)
    assert config.env.kwargs == {"g": 0.001, "on_": False}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_byte_order_marks_and_crlf(tmp_path, encoding):
    text = "# Größe\r\nseed: 3\r\nenv:\r\n  id: Hopper-v4\r\n".encode(encoding)
    assert from_text(tmp_path, text) == load_config(None, ["seed=3", "env.id=Hopper-v4"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gama: 0.9", "'gama'.*Did you mean 'gamma'"),
        ("num_envs: 3", "Did you mean 'env.num_envs'"),
        ("kfac: {engine: pakage}", "Did you mean 'package'"),
        ("seed: 1\nseed: 2", "line 2.*'seed' appears twice"),
        ("env.id: A\nenv: {id: B}", "env.id twice"),
        ("trpo: {kl_target: 0.1}", "only to algo=trpo.*Did you mean 'acktr.kl_target'"),
        ("gamma: 0,99", "gamma must be a finite number"),
        ("gamma: 1.5", "at most 1"),
        ("gamma: .nan", "finite"),
        ("steps: 1.5", "whole number"),
        ("steps: true", "whole number"),
        ("steps: 1:30", "whole number"),
        ("steps:", "whole number"),
        ("env: Hopper-v4", "Did you mean 'env.id'"),
        ("env:\n\tid: A", "spaces, not tabs"),
        ("seed:\u00a01\nsteps: 2", "no-break spaces"),
        ("```yaml\nseed: 1\n```", "Remove the ``` lines"),
        ("env: {wrappers: [3]}", "env.wrappers holds 3"),
        ("- a\n- b", "key: value"),
        ("", "holds no settings"),
        ("version: 99\nfuture: 1", "Upgrade"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("seed: !!int x", "can't be read"),
        (b"seed: \xe9", "UTF-8"),
        ("rollout: {steps: 1}\nenv: {num_envs: 1}", "batch of one"),
        ("eval: {target_return: 5}", "eval.every"),
        ("rollout: {whole_episodes: true}", "num_envs=1"),
        pytest.param("#" * 300_000, "256 KiB", id="large"),
        pytest.param("a: " + "[" * 5000, "nested more than 16", id="deep"),
        ("a: &a [*a]", "expands to more than"),
        pytest.param(
            "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(9)),
            "expands to more than",
            id="aliases",
        ),
    ],
)
def test_a_wrong_file_gets_one_line_that_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as caught:
        from_text(tmp_path, text)
    assert "\n" not in str(caught.value)


def test_a_wrong_name_gets_the_nearest_shipped_one():
    with pytest.raises(InputError, match="Did you mean 'mujoco/acktr'"):
        load_config("mujoco/aktr")


@pytest.mark.parametrize("name", shipped_configs())
def test_shipped_configs_survive_being_stored(tmp_path, name):
    config = load_config(name)
    assert from_text(tmp_path, yaml_text.dump(nested_values(config))) == config


def test_users_text_stays_text(tmp_path):
    texts = ["${oc.env:HOME}", "1e3", "010", "no", "2020-01-01", "a: b # c", "ü\n", "1_0", "null"]
    config = load_config(None, {"env.kwargs": {"texts": texts}})
    assert from_text(tmp_path, yaml_text.dump(nested_values(config))).env.kwargs == {"texts": texts}


def test_one_argument_is_added_and_a_mapping_replaces():
    base = {"env": {"kwargs": {"a": 1}}}
    assert load_config(base, ["env.kwargs.b.c=[1, 2]"]).env.kwargs == {"a": 1, "b": {"c": [1, 2]}}
    assert load_config(base, ["env.kwargs={b: 2}"]).env.kwargs == {"b": 2}
    assert base == {"env": {"kwargs": {"a": 1}}}


def test_changing_the_algorithm_drops_the_files_own_section_and_brings_defaults():
    config = load_config("mujoco/acktr", ["algo=ppo"])
    assert config.critic.optimizer == "adam" and "acktr" not in nested_values(config)
    like_acktr = load_config(None, ["algo=ppo", "critic.optimizer=eigen_adam", "critic.hidden=[128,128]"])
    assert like_acktr.critic == load_config().critic


def test_mangled_files_give_a_config_or_an_input_error(tmp_path):
    rng = np.random.default_rng(0)
    original = shipped_configs()["classic/acktr"].read_bytes()
    refused = 0
    for _ in range(300):
        text = bytearray(original)
        for place in rng.integers(len(text), size=2):
            text[place] = rng.choice(list(b"[]{}:-&*!?|>'\"#\t\n 0e._\x00\xff"))
        try:
            from_text(tmp_path, bytes(text))
        except InputError:
            refused += 1
    assert 0 < refused < 300


def test_the_key_reference_is_up_to_date():
    generated = subprocess.check_output([sys.executable, ROOT / "scripts/config_reference.py"], text=True)
    assert generated == (ROOT / "docs/config-keys.md").read_text(), "run `make format`"
