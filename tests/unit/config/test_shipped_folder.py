import shutil
from pathlib import Path

from trpo_kfac.config.load import load_config, shipped_configs, users_keys

ROOT = Path(__file__).parents[3]


def test_a_shipped_configs_path_means_what_its_name_does(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert shipped_configs()["mujoco/acktr"].samefile("configs/mujoco/acktr.yaml")
    assert load_config("configs/mujoco/trpo.yaml") == load_config("mujoco/trpo") != load_config()
    assert users_keys("configs/mujoco/acktr.yaml", ["seed=3"], load_config()) == ["seed"]


def test_a_users_own_configs_folder_neither_replaces_a_name_nor_counts_as_shipped(tmp_path, monkeypatch):
    shipped = load_config("mujoco/acktr")
    shutil.copytree(ROOT / "configs/mujoco", tmp_path / "configs/mujoco")
    (tmp_path / "configs/mujoco/acktr.yaml").write_text("gamma: 0.5")
    monkeypatch.chdir(tmp_path)
    assert load_config("mujoco/acktr") == shipped
    assert users_keys("configs/mujoco/acktr.yaml", None, load_config()) == ["gamma"]
