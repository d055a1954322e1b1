import numpy as np
import pytest

import trpo_kfac
from tests.support.helpers import TINY, Rig
from tests.support.toy_envs import AnySpaces, box, spaces
from trpo_kfac.cli.main import main
from trpo_kfac.config.load import flat_values, load_config, nested_values
from trpo_kfac.graph import tf

SMALL = ["policy.filters=[2]", "policy.hidden=[4]"]


class Game(AnySpaces):
    def __init__(self, shape=(4, 64, 64)):
        super().__init__(box(0, 255, shape, np.uint8), spaces.Discrete(2))


def seen_by_the_torso(space, image):
    words = ["inputs.frame_differences=true", "inputs.subtract_background=false", *SMALL]
    agent = Rig(*words, env=lambda: AnySpaces(space)).agent
    function = agent.runtime.function({"image": agent.sensors.inputs["image"]}, [agent.sensors.torso_image])
    return function({"image": image})[0]


def differences(image, frames):
    each = np.split(image / 255, frames, axis=-1)
    return np.concatenate([*(later - earlier for earlier, later in zip(each, each[1:])), 0.35 * each[-1]], axis=-1)


@pytest.mark.parametrize(
    ("shape", "standard", "frames"),
    [((4, 12, 16), (12, 16, 4), 4), ((12, 13, 6), (12, 13, 6), 2), ((3, 12, 14, 1), (12, 14, 3), 3)],
)
def test_each_frame_becomes_its_change_and_the_last_is_dimmed(shape, standard, frames):
    image = np.random.default_rng(0).integers(256, size=(2, *standard), dtype=np.uint8)
    seen = seen_by_the_torso(box(0, 255, shape, np.uint8), image)
    np.testing.assert_allclose(seen, differences(image, frames), atol=1e-6)


def test_two_cameras_stay_apart_and_a_single_frame_stays_as_it_is():
    space = spaces.Dict({"a": box(0, 255, (12, 12, 2), np.uint8), "b": box(0, 255, (12, 12, 3), np.uint8)})
    image = np.random.default_rng(0).integers(256, size=(2, 12, 12, 5), dtype=np.uint8)
    expected = np.concatenate([differences(image[..., :2], 2), image[..., 2:] / 255], axis=-1)
    np.testing.assert_allclose(seen_by_the_torso(space, image), expected, atol=1e-6)


def test_they_are_the_default_only_for_a_stack_whose_background_is_subtracted():
    game = ["images", "large images", "discrete actions"]
    assert load_config(None, [], [*game, "stacked frames"]).inputs.frame_differences
    assert not load_config(None, [], game).inputs.frame_differences
    assert not load_config(None, ["policy.torso=mine:torso"], [*game, "stacked frames"]).inputs.frame_differences


def test_a_torso_of_your_own_gets_whole_images_over_a_stored_config_too():
    game = ["images", "large images", "discrete actions", "stacked frames"]
    stored = load_config(None, [], game)
    for source in (nested_values(stored), flat_values(stored)):  # the second doesn't say what was set
        inputs = load_config(source, {"policy.torso": "mine:torso"}, game).inputs
        assert not (inputs.frame_differences or inputs.subtract_background)


def test_a_game_says_that_it_has_them_and_its_export_and_its_heirs_keep_them(tmp_path, capsys):
    words = [f"env.id={__name__}:Game", "steps=32", *SMALL]
    run = trpo_kfac.train(TINY, words, tmp_path / "run")
    assert "as changes between frames" in capsys.readouterr().err
    frames = np.random.default_rng(0).integers(256, size=(3, 4, 64, 64), dtype=np.uint8)
    assert main(["export", str(run.path), "--format", "graphdef", "--out", str(tmp_path / "policy.pb")]) == 0
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(tf.GraphDef.FromString((tmp_path / "policy.pb").read_bytes()), name="")
        values = session.run("value:0", {"observation:0": frames})
    np.testing.assert_allclose(values, trpo_kfac.load(run).value(frames), atol=1e-4)
    with pytest.raises(trpo_kfac.InputError, match=r"inputs\.frame_differences=true"):
        trpo_kfac.train(TINY, [*words, f"init_from={run.path}", "inputs.frame_differences=false"], tmp_path / "heir")
