"""Where a run starts from: what `train` and `resume` hand to the trainer."""

from pathlib import Path
from typing import Callable, ContextManager, NamedTuple, Optional, Sequence

from trpo_kfac.config import Config
from trpo_kfac.config.code.user_files import function_digest, source_digest
from trpo_kfac.envs.python.single import UNNAMED_FACTORY, EnvFactory
from trpo_kfac.envs.spaces import Spaces
from trpo_kfac.messages import InputError
from trpo_kfac.storage.checkpoint import Checkpoint, digest_of


class Start(NamedTuple):
    config: Config  # a new run's is complete only in its `env` section
    complete: Callable[[Spaces], Config]  # gives the whole config, once the env has been made
    factory: Optional[EnvFactory]
    claim_folder: Callable[[], ContextManager[Path]]
    words: Sequence[str]  # the command and its arguments
    weights: Optional[Checkpoint]  # gives the agent
    resumed: Optional[Checkpoint] = None  # gives the rest of the run

    @property
    def iteration(self) -> int:
        return self.resumed.iteration if self.resumed else 0

    @property
    def env_digest(self) -> Optional[str]:
        """Of the code that defines the env, if that is the user's."""
        is_unnamed = self.config.env.id == UNNAMED_FACTORY
        return function_digest(self.factory) if is_unnamed else source_digest(self.config.env.id)

    @property
    def weights_digest(self) -> Optional[str]:
        """Of the agent that `init_from` gives. Its path may name another one later."""
        return digest_of(self.weights.state["agent"]) if self.weights and not self.resumed else None

    def resolve(self, spaces: Spaces) -> Config:
        """The whole config. Stored weights that don't fit the spaces are refused."""
        config = self.complete(spaces)
        if spaces.copies and spaces.copies != config.env.num_envs:
            raise InputError(f"The vector env now has {spaces.copies} copies. Add env.num_envs={spaces.copies}.")
        if config.selfplay.enabled and len(spaces.agents) < 2:
            raise InputError(
                f"selfplay.enabled needs a PettingZoo env with several agents, and {config.env.id} is none."
            )
        if self.weights:
            stored = Spaces.from_json(self.weights.spaces)
            if not self.resumed and config.init_parts == "normalizers":  # they know nothing of actions
                stored = Spaces(stored.observation, spaces.action)
            stored.require_fit(spaces, config.env.id, config.policy.rescale_actions)
        return config


def progress_at(timesteps: int, steps: int, inherited_steps: int) -> float:
    """What schedules follow. A learner that `init_from` brought goes on as if its own run had been extended."""
    return (inherited_steps + timesteps) / (inherited_steps + steps)
