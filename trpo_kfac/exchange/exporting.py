"""The `export` command's work. Each format is written aside, read back and compared before it is put in place."""

from pathlib import Path
from typing import Dict, List, NamedTuple

import numpy as np

from trpo_kfac.agents.actor import Actor
from trpo_kfac.agents.agent import Agent
from trpo_kfac.agents.policy import restore_agent
from trpo_kfac.config.loading import load_config
from trpo_kfac.config.schema import Config
from trpo_kfac.envs.observations import ObservationCodec, Observations
from trpo_kfac.exchange import clarity_bundle, zoo
from trpo_kfac.exchange.frozen import freeze, input_dtype
from trpo_kfac.exchange.graph_files import GRAPH_FORMATS, Arrays
from trpo_kfac.exchange.pickles import read_pickle
from trpo_kfac.messages.errors import RunError
from trpo_kfac.rundir.checkpoint import Checkpoint
from trpo_kfac.rundir.outputs import new_outputs

PROBES = 64
TOLERANCE = 1e-3  # of an output's largest magnitude, or of 1 if that is smaller


class Exported(NamedTuple):
    paths: List[Path]
    errors: Dict[str, float]  # the largest absolute error of each output


def export(checkpoint: Checkpoint, config: Config, kind: str, out: Path, sampling: clarity_bundle.Sampling) -> Exported:
    paths = list(sampling.paths(out).values()) if kind == "clarity" else [out]
    with new_outputs(paths) as staging:
        agent, path = restore_agent(checkpoint, config), staging / out.name
        parts = _probes(agent)
        observation = ObservationCodec(agent.spaces.observation).encode(parts)
        expected = _outputs(agent, observation)
        if kind == "zoo":
            expected, found = _through_zoo(agent, checkpoint, path, observation)
        elif kind == "clarity":
            found = _through_clarity(agent, path, observation, sampling)
        else:
            frozen, graph_format = freeze(agent), GRAPH_FORMATS[kind]
            graph_format.write(path, frozen)
            found = dict(zip(frozen.outputs, graph_format.run(path, dict(zip(frozen.inputs, parts)), frozen.outputs)))
        errors = _compare(expected, found)
        agent.runtime.close()
    return Exported(paths, errors)


def _probes(agent: Agent) -> List[np.ndarray]:
    """Random observations, one array for each leaf. States spread three times as wide as those seen in training."""
    rng, normalizer, parts, start = np.random.default_rng(0), agent.observations, [], 0
    for _, leaf in agent.spaces.observation.leaves():
        end = start + (0 if leaf.layout else sum(leaf.categories) or leaf.size)
        if leaf.layout:
            values = rng.uniform(0, leaf.white, (PROBES, leaf.size))
        elif leaf.kind == "Box":
            values = normalizer.shift[start:end] + rng.normal(0, 3, (PROBES, leaf.size)) / normalizer.scale[start:end]
        else:
            values = rng.integers(leaf.categories or 2, size=(PROBES, leaf.size)) + (leaf.start or 0)
        if not leaf.dtype.startswith("float"):
            values = np.rint(values).astype(np.int64)
        parts.append(values.astype(leaf.dtype).astype(input_dtype(leaf)).reshape(PROBES, *leaf.shape))
        start = end
    return parts


def _outputs(agent: Agent, observation: Observations) -> Arrays:
    """At the second step of an episode, so that a recurrent policy's memory has its say."""
    actor = Actor(agent, PROBES)
    actor.act(actor.inputs(observation))
    inputs = actor.inputs(observation)
    return {
        **agent.distribution(inputs),
        **({"value": agent.value(inputs) * agent.rewards.scale} if agent.has_values else {}),
        "action": actor.act(inputs).actions,
    }


def _through_zoo(agent: Agent, checkpoint: Checkpoint, path: Path, observation: Observations) -> List[Arrays]:
    """The format has no bounds and no rescaling, so both sides are compared in the env's units before clipping."""
    zoo.write(path, zoo.to_vector(checkpoint, agent.config))
    again = zoo.to_checkpoint(read_pickle(path), (agent.spaces.observation.size, agent.spaces.action.size))
    sides = []
    for side in (agent, restore_agent(again, load_config(again.config))):
        outputs, codec = _outputs(side, observation), side.actions
        mean, std = codec.centre + codec.radius * outputs["mean"], codec.radius * np.exp(outputs["log_std"])
        sides.append({"mean": mean, "std": std, "value": outputs["value"]})
    return sides


def _through_clarity(agent: Agent, stem: Path, observation: Observations, sampling: clarity_bundle.Sampling) -> Arrays:
    frozen, path = clarity_bundle.model(agent), sampling.paths(stem)[".model.pb"]
    GRAPH_FORMATS["graphdef"].write(path, frozen)
    clarity_bundle.write_data(agent, stem, sampling)
    white = next(leaf.white for _, leaf in agent.spaces.observation.leaves())
    found = GRAPH_FORMATS["graphdef"].run(path, {"observation": observation["image"] / white}, frozen.outputs)
    return dict(zip(frozen.outputs, found))


def _compare(expected: Arrays, found: Arrays) -> Dict[str, float]:
    errors = {}
    for name, array in found.items():
        wanted = expected[name].astype(np.float64)
        errors[name] = float(np.abs(array - wanted).max()) if array.shape == wanted.shape else np.inf
        if not errors[name] <= TOLERANCE * max(1.0, np.abs(wanted).max()):
            raise RunError(
                f"Read back, the export's `{name}` differs from its source's by {errors[name]:.3g}, so nothing was "
                "written. The format's float32 may be too coarse for these observations. Try another format."
            )
    return errors
