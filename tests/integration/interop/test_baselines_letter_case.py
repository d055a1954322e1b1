"""The names of stable-baselines' files mean the same in any letter case."""

import shutil

import pytest

from tests.integration.interop.test_baselines_import import AGENTS
from tests.integration.interop.test_baselines_settings import settings
from trpo_kfac.interop.stable_baselines.neighbours import Neighbours

STATISTICS = AGENTS / "sb3_ppo_normalized/vecnormalize.pkl"


@pytest.mark.parametrize("name", ["PPO2.yml", "Ppo2.YML", "tuned_PPO2.yaml"])
def test_a_zoos_file_gets_its_own_librarys_defaults(tmp_path, name):
    words = "env.id=CartPole-v1", "algo=ppo"
    assert settings(tmp_path, name, *words) == settings(tmp_path, "ppo2.yml", *words)
    assert settings(tmp_path, name, *words) != settings(tmp_path, "ppo.yml", *words)


@pytest.mark.parametrize(
    ("agent", "statistics"),
    [
        ("agent.zip", "VecNormalize.pkl"),
        ("Agent.zip", "agent/Vec_Normalize.PKL"),
        ("run_900_steps.zip", "run_VecNormalize_900_steps.pkl"),
    ],
)
def test_an_agents_normalisers_are_found(tmp_path, agent, statistics):
    (tmp_path / statistics).parent.mkdir(exist_ok=True)
    shutil.copy(STATISTICS, tmp_path / statistics)
    found = Neighbours(tmp_path / agent).normalizers(None, is_expected=False)
    assert found.file == tmp_path / statistics and found.observations["count"] > 0


def test_a_zoos_folder_is_found_beside_its_best_agent(tmp_path):
    (tmp_path / "Hopper-v4").mkdir()
    (tmp_path / "Hopper-v4/Config.yml").write_text("normalize: true")
    assert Neighbours(tmp_path / "Best_Model.zip").settings == {"normalize": True}
