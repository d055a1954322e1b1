"""Saves agents of many shapes with a peer's library, in that peer's environment, each with what the library answers.

Usage: peer_agents.py FOLDER [AGENT ...]. With AGENTs, those files are answered for, and none is made.
`import_check.py` runs it, and the tests' fixtures are some of its files.
"""

import importlib
import json
import pickle
import sys
import zipfile
from pathlib import Path
from typing import Any, Dict, Iterator, Tuple

import numpy as np
from peer_envs import IS_OLD, gym, vec_env

library = importlib.import_module("stable_baselines" if IS_OLD else "stable_baselines3")
Box, Discrete, MultiDiscrete = gym.spaces.Box, gym.spaces.Discrete, gym.spaces.MultiDiscrete

STATES, IMAGES = Box(-3, 5, (3,)), Box(0, 255, (44, 52, 2), np.uint8)
BOUNDED = Box(np.float32([-1, 0]), np.float32([0.1, 3]))
READ_BY_US = ("observation_space", "action_space", "policy", "policy_class", "policy_kwargs")
Case = Tuple[str, Any, str, Any, Any, Dict[str, Any]]  # name, algorithm, policy, both spaces, arguments


class Noise(gym.Env):
    def __init__(self, observations: Any, actions: Any) -> None:
        self.observation_space, self.action_space = observations, actions

    def reset(self, **arguments: Any) -> Any:
        return self.observation_space.sample() if IS_OLD else (self.observation_space.sample(), {})

    def step(self, action: Any) -> Any:
        ends = (False,) if IS_OLD else (False, False)
        return (self.observation_space.sample(), np.random.normal(), *ends, {})


def old_cases() -> Iterator[Case]:
    import tensorflow as tf

    mixed = {"policy_kwargs": {"net_arch": [6, {"pi": [5], "vf": [4, 3]}], "act_fun": tf.nn.relu}}
    yield "acktr_normalized.zip", library.ACKTR, "MlpPolicy", STATES, BOUNDED, mixed
    yield "a2c.pkl", library.A2C, "MlpPolicy", Discrete(5), MultiDiscrete([2, 3]), {"policy_kwargs": {"layers": [4]}}
    yield "ppo_nature.zip", library.PPO2, "CnnPolicy", IMAGES, Discrete(4), {}
    yield "dqn.zip", library.DQN, "MlpPolicy", STATES, Discrete(2), {"policy_kwargs": {"layers": [2]}}


def sb3_cases() -> Iterator[Case]:
    import sb3_contrib
    from torch import nn

    def network(**arguments: Any) -> Dict[str, Any]:
        return {"policy_kwargs": {"net_arch": [5, 4], **arguments}}

    nature = {"features_extractor_kwargs": {"features_dim": 8}}
    uneven = network(net_arch={"pi": [5], "vf": [4, 3]}, activation_fn=nn.ELU)
    yield "ppo_normalized.zip", library.PPO, "MlpPolicy", STATES, BOUNDED, uneven
    yield "ppo_sde.zip", library.PPO, "MlpPolicy", STATES, BOUNDED, {**network(), "use_sde": True}
    yield "a2c.zip", library.A2C, "MlpPolicy", Discrete(5), MultiDiscrete([2, 3]), network()
    yield "trpo.zip", sb3_contrib.TRPO, "MlpPolicy", Box(-1, 1, (2, 3)), gym.spaces.MultiBinary(3), network()
    yield "ppo_nature.zip", library.PPO, "CnnPolicy", IMAGES, Discrete(4), network(net_arch=[], **nature)
    apart = network(share_features_extractor=False, activation_fn=nn.ReLU, **nature)
    yield "a2c_nature.zip", library.A2C, "CnnPolicy", IMAGES, BOUNDED, apart
    yield "sac_normalized.zip", library.SAC, "MlpPolicy", STATES, BOUNDED, {**network(), "buffer_size": 9}
    yield "sac_nature.zip", library.SAC, "CnnPolicy", IMAGES, BOUNDED, {**network(**nature), "buffer_size": 9}
    yield "gelu.zip", library.PPO, "MlpPolicy", STATES, BOUNDED, network(activation_fn=nn.GELU)
    yield "lstm.zip", sb3_contrib.RecurrentPPO, "MlpLstmPolicy", STATES, BOUNDED, network(lstm_hidden_size=2)


def scramble(model: Any) -> None:
    """New weights have zero biases and tiny outputs, which would hide mistakes. Five values compress well."""
    rng = np.random.RandomState(0)

    def drawn(shape: Any, inputs: int) -> np.ndarray:
        return np.float32(rng.randint(-2, 3, shape) / max(inputs, 4) ** 0.5)

    if IS_OLD:
        arrays = model.get_parameters()
        model.load_parameters({name: drawn(each.shape, np.prod(each.shape[:-1])) for name, each in arrays.items()})
        return
    for each in model.policy.parameters():
        each.data.copy_(each.new_tensor(drawn(tuple(each.shape), np.prod(each.shape[1:]))))


def answers(model: Any, normalizer: Any) -> Dict[str, np.ndarray]:
    """To 64 observations. Values are in the units that the library learns in."""
    space = model.observation_space
    is_float = space.dtype.kind == "f"
    raw = np.random.normal(0, 2, (64, *space.shape)) if is_float else np.array([space.sample() for _ in range(64)])
    seen = normalizer.normalize_obs(raw) if normalizer else raw
    found = {"observations": raw, "actions": model.predict(seen, deterministic=True)[0]}
    if IS_OLD:
        return {**found, "values": model.value(seen)}
    inputs = model.policy.obs_to_tensor(seen)[0]
    if isinstance(model, library.SAC):
        scaled = inputs.new_tensor(model.policy.scale_action(found["actions"])).float()
        return {**found, "q_values": np.hstack([each.detach().numpy() for each in model.critic(inputs, scaled)])}
    return {**found, "values": model.policy.predict_values(inputs).detach().numpy()[:, 0]}


def scrub(path: Path) -> None:
    """Without the optimiser, and without pickled functions, which hold this machine's paths."""
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist() if "optimizer" not in name}
    files.pop("system_info.txt", None)
    data = json.loads(files["data"])
    for name, value in data.items():
        if isinstance(value, dict) and ":serialized:" in value:
            data[name] = {":serialized:": value[":serialized:"]} if name in READ_BY_US else {}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {**files, "data": json.dumps(data)}.items():
            archive.writestr(name, content)


def make(folder: Path, case: Case) -> None:
    name, algorithm, policy, observations, actions, arguments = case
    path = folder / f"{'sb2' if IS_OLD else 'sb3'}_{name}"
    env, normalizer = vec_env.DummyVecEnv([lambda: Noise(observations, actions)]), None
    if "normalized" in name:
        env = normalizer = vec_env.VecNormalize(env, clip_obs=1.5, epsilon=0.01)
        env.reset()
        for _ in range(20):
            env.step(np.array([actions.sample()]))
        path.with_suffix("").mkdir()
        env.save(str(path.with_suffix("") / "vecnormalize.pkl"))
    model = algorithm(policy, env, **arguments)
    scramble(model)
    model.save(str(path), **({"cloudpickle": True} if path.suffix == ".pkl" else {}))
    if path.suffix == ".zip":
        scrub(path)
    if path.stem[4:] not in ("dqn", "gelu", "lstm"):  # those are to be refused
        rows = 2 if "nature" in name else 64
        np.savez_compressed(
            path.with_suffix(".npz"), **{key: each[:rows] for key, each in answers(model, normalizer).items()}
        )


def answer_for(folder: Path, path: Path) -> None:
    """`path` is laid out as <library>_<algorithm>_<env>/<env>.zip. The library's own loader runs its pickles."""
    name, normalizer = path.parent.name.split("_")[1].upper(), None
    if IS_OLD:
        from stable_baselines.common.policies import MlpPolicy

        # Its TRPO needs MPI to be imported. A2C has the same policy, and takes the first half of the arrays.
        data, arrays = library.A2C._load_from_file(str(path))
        model = library.A2C(
            MlpPolicy, vec_env.DummyVecEnv([lambda: Noise(data["observation_space"], data["action_space"])])
        )
        model.load_parameters(arrays[: len(model.get_parameter_list())] if isinstance(arrays, list) else arrays)
        if (path.with_suffix("") / "obs_rms.pkl").exists():
            normalizer = vec_env.VecNormalize(model.get_env())
            normalizer.load_running_average(str(path.with_suffix("")))
    else:
        functions = {"learning_rate": 0.0, "lr_schedule": lambda _: 0.0, "clip_range": lambda _: 0.0, "buffer_size": 9}
        algorithm = getattr(library, name, None) or getattr(importlib.import_module("sb3_contrib"), name)
        model = algorithm.load(path, custom_objects=functions)
        for file in path.with_suffix("").glob("vecnormalize.pkl"):
            normalizer = pickle.loads(file.read_bytes())  # noqa: S301
    np.savez(folder / f"{path.parent.name}.npz", **answers(model, normalizer))


if __name__ == "__main__":
    out, given = Path(sys.argv[1]), [Path(each) for each in sys.argv[2:]]
    for file in given:
        answer_for(out, file)
    for each in [] if given else old_cases() if IS_OLD else sb3_cases():
        make(out, each)
