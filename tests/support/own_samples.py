"""Small files in each foreign format, laid out like upstream's samples, with outputs that our code has no part in."""

import json

import joblib
import numpy as np

from trpo_kfac.graph import tf


def write_samples(folder, zoo_agent, clarity_agent):
    """The agents are the plain NumPy ones of test_import.py."""
    (folder / "zoo").mkdir()
    (folder / "clarity").mkdir()
    observations = np.random.default_rng(2).normal(size=(8, 3))
    for name in ("run_to_goal_ants_1", "run_to_goal_humans_1"):
        agent = zoo_agent("mlp")
        agent.write(folder / f"zoo/{name}.pkl")
        values, means = zip(*map(agent.step, observations))
        np.savez(folder / f"zoo/{name}.expected.npz", obs=observations, mean=means, value=values, logstd=agent.log_std)
    zoo_agent("lstm").write(folder / "zoo/sumo_ants_lstm.pkl")
    _write_clarity(folder / "clarity", clarity_agent("nature"))
    return folder


def _write_clarity(folder, agent):
    agent.write(folder / "coinrun_old.jd", cnn="nature", env_name="coinrun_old")
    images = np.random.default_rng(3).integers(256, size=(32, 64, 64, 3), dtype=np.uint8)
    joblib.dump({"observations": images}, folder / "coinrun_old.observations.jd", protocol=3)
    joblib.dump(
        {"policy_logits_name": "pi", "value_function_name": "vf"}, folder / "coinrun_old.metadata.jd", protocol=3
    )

    def weights(scope):
        return agent.params[f"ppo2_model/{scope}/w:0"], agent.params[f"ppo2_model/{scope}/b:0"].ravel()

    def dense(features, scope):
        return tf.matmul(features, weights(scope)[0]) + weights(scope)[1]

    with tf.Graph().as_default() as graph:
        features = tf.placeholder(tf.float32, [None, 64, 64, 3], "frames")
        for scope, stride in (("pi/c1", 4), ("pi/c2", 2), ("pi/c3", 1)):
            kernel, bias = weights(scope)
            features = tf.nn.relu(tf.nn.conv2d(features, kernel, [1, stride, stride, 1], "VALID") + bias)
        features = tf.nn.relu(dense(tf.reshape(features, [-1, 4 * 4 * 64]), "pi/fc1"))
        tf.identity(dense(features, "pi"), "pi")
        tf.identity(dense(features, "vf")[:, 0], "vf")
        tf.constant(json.dumps({"input_name": "frames:0"}), name="lucid_metadata_json")
    (folder / "coinrun_old.model.pb").write_bytes(graph.as_graph_def().SerializeToString())
