"""Makes the learner that a config names, or only its agent."""

from typing import Type

from trpo_kfac.agents.agent import Agent
from trpo_kfac.algorithms.learner import Learner
from trpo_kfac.config.imports import anchored, import_object
from trpo_kfac.config.schema import Config
from trpo_kfac.envs.spaces.space import Spaces
from trpo_kfac.graph.chunks import keep_freed_memory
from trpo_kfac.kfac.package import require_package
from trpo_kfac.storage.checkpoint import Checkpoint


def make_learner(config: Config, spaces: Spaces) -> Learner:
    """Ready for its first update."""
    if config.kfac.engine == "package":
        require_package()
    learner: Learner = import_object(config.algorithm.learner)(config, spaces)
    if learner.agent.has_images:
        keep_freed_memory()
    learner.agent.runtime.start()
    return learner


def make_agent(config: Config, spaces: Spaces) -> Agent:
    """Its graph is still open."""
    kind: Type[Learner] = import_object(config.algorithm.learner)
    return Agent(config, spaces, kind.build_models)


def restore_agent(checkpoint: Checkpoint, config: Config) -> Agent:
    agent = make_agent(anchored(config), Spaces.from_json(checkpoint.spaces))
    agent.runtime.start()
    agent.load_state(checkpoint.state["agent"])
    return agent
