"""GAIL: the on-policy learner, with a learnt reward in place of the env's."""

from typing import Any, Callable, Dict, Optional

from trpo_kfac.algorithms.learner import Description
from trpo_kfac.algorithms.on_policy.learner import OnPolicyLearner
from trpo_kfac.algorithms.signals.costs.signal import ConstrainedLearner
from trpo_kfac.algorithms.signals.discriminator import AbsorbingState, Discriminator
from trpo_kfac.config import Config
from trpo_kfac.datasets.reading import Dataset
from trpo_kfac.envs.seeding import generator
from trpo_kfac.envs.spaces import Spaces
from trpo_kfac.messages import say
from trpo_kfac.nets.model import take
from trpo_kfac.rollouts.trajectory import Trajectory, as_rows
from trpo_kfac.rollouts.trend import Trend
from trpo_kfac.storage.logs.columns import Metrics


class ImitationLearner(OnPolicyLearner):
    def __init__(self, config: Config, spaces: Spaces) -> None:
        self._expert = expert = Dataset(str(config.imitation.dataset)).read(config, spaces)
        super().__init__(config, spaces)
        self.trend = Trend()  # it stays empty: a learnt return says nothing that advice could rest on
        self.rngs["discriminator"] = rng = generator(config.seed, "discriminator")
        with self.agent.runtime.graph.as_default():
            self._discriminator = Discriminator(self.agent, expert, rng)
        self._absorbing, self.dataset_checksum = AbsorbingState(expert), expert.checksum

    def describe(self) -> Description:
        words, expert = super().describe(), self._expert
        line = f"{expert.episodes:,} episodes of {len(expert.steps):,} steps in all; the env's reward is only logged"
        return words._replace(more_lines={**words.more_lines, "Imitates": line})

    def update(self, batch: Trajectory, progress: float, collect_ahead: Optional[Callable[[], None]] = None) -> Metrics:
        played = as_rows(batch.observations), as_rows(batch.outputs)["samples"]
        real = ~batch.is_idle.ravel() if batch.is_idle.any() else slice(None)
        loss = self._discriminator.fit(take(played[0], real), played[1][real])
        self._absorbing.add(batch.terminated)
        rewards, gamma = self._discriminator.rewards(*played).reshape(batch.rewards.shape), self.horizon.gamma
        mean, absorbing = float(rewards.mean()), self._absorbing.reward
        rewards += batch.terminated * absorbing * gamma / (1 - gamma)
        episodes = [episode._replace(score=mean * episode.length) for episode in batch.episodes]
        columns = super().update(batch._replace(rewards=rewards, episodes=episodes), progress, collect_ahead)
        return {**columns, "discriminator_loss": loss, "imitation_reward": mean, "absorbing_reward": absorbing}

    def state(self) -> Dict[str, Any]:
        own = {"discriminator": self._discriminator.state(), "absorbing": self._absorbing.state()}
        return {**super().state(), "imitation": {**own, "checksum": self.dataset_checksum}}

    def load_state(self, state: Dict[str, Any]) -> None:
        super().load_state(state)
        if "imitation" in state:  # a resume may add a dataset
            self._discriminator.load_state(state["imitation"]["discriminator"])
            self._absorbing.load_state(state["imitation"]["absorbing"])
            if state["imitation"]["checksum"] != self.dataset_checksum:
                say(f"warning: {self.config.imitation.dataset} holds other episodes than this run has imitated so far.")


class ConstrainedImitationLearner(ImitationLearner, ConstrainedLearner):
    """The reward is learnt, and the cost is the env's."""
