"""`config` prints what `train` would use."""

import pytest
import yaml

import trpo_kfac
from tests.support.helpers import TINY_WORDS
from trpo_kfac.cli.main import main
from trpo_kfac.config import nested_values
from trpo_kfac.config.load import load_config


@pytest.fixture
def printed(capsys):
    def run(*words):
        assert main(["config", *words]) == 0
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    "words", [["env.id=tests.support.toy_envs:Spot"], ["algo=ppo", 'env.info_keys=["a: #b", "1"]']]
)
def test_the_listing_is_the_config_of_the_run(printed, tmp_path, words):
    (tmp_path / "listed.yaml").write_text(printed(*TINY_WORDS, *words))
    run = trpo_kfac.train(None, [*TINY_WORDS, *words], tmp_path / "run", progress=False)
    assert load_config(tmp_path / "listed.yaml") == load_config(run.path / "config.yaml")
    header = yaml.safe_load((run.path / "config.yaml").read_text())["resolved_from"]
    stored = {**nested_values(load_config(run.path / "config.yaml")), "resolved_from": header}
    assert yaml.safe_load((tmp_path / "listed.yaml").read_text()) == stored


def test_each_changed_value_has_its_origin(printed, train):
    lines = printed("classic-control/ppo", "gamma=0.9", "seed=0", f"init_from={train('policy.hidden=[5]').path}")
    for line in [
        "steps: 200000  # from classic-control/ppo",
        "gamma: 0.9  # from the command line",
        "seed: 0  # from the command line",
        "  optimizer: adam  # from the default with algo=ppo",
        "  longest_horizon: null  # from the default with gamma other than 0.99",
        "  barrier: 0.05  # from the default with discrete actions",
        "  hidden: [5]  # from init_from",
        "gae_lambda: 0.8",
    ]:
        assert line in lines.splitlines()


@pytest.mark.parametrize("word", ["gama=0.9", "env.id=CartPol-v1"])
def test_wrong_input_is_refused_as_by_train(capsys, word):
    assert main(["config", word]) == 2
    out, err = capsys.readouterr()
    assert not out and "Did you mean" in err
