"""What `train` and `resume` hand to the trainer."""

from pathlib import Path
from typing import Callable, ContextManager, NamedTuple, Optional

from trpo_kfac.config import Config
from trpo_kfac.envs.python.single import EnvFactory
from trpo_kfac.envs.spaces import Spaces
from trpo_kfac.storage.checkpoint import Checkpoint


class Start(NamedTuple):
    config: Config  # a new run's is complete only in its `env` section
    complete: Callable[[Spaces], Config]  # gives the whole config, once the env has been made
    factory: Optional[EnvFactory]
    claim_folder: Callable[[], ContextManager[Path]]
    weights: Optional[Checkpoint]  # gives the agent
    resumed: Optional[Checkpoint] = None  # gives the rest of the run

    @property
    def iteration(self) -> int:
        return self.resumed.iteration if self.resumed else 0

    def resolve(self, spaces: Spaces) -> Config:
        """The whole config. Stored weights that don't fit the spaces are refused."""
        config = self.complete(spaces)
        if self.weights:
            stored = Spaces.from_json(self.weights.spaces)
            if not self.resumed and config.init_parts == "normalizers":  # they know nothing of actions
                stored = Spaces(stored.observation, spaces.action)
            stored.require_fit(spaces, config.env.id, config.policy.rescale_actions)
        return config
