"""Runs the policy in the envs and lays the transitions out as [T, N] arrays."""

from typing import Callable, Dict, List, NamedTuple, Sequence, Tuple, Union

import numpy as np

from trpo_kfac.config.schema import Config
from trpo_kfac.envs.actions import ActionCodec
from trpo_kfac.envs.vector import Step, VectorEnv
from trpo_kfac.rollouts.episodes import Episode, EpisodeTracker
from trpo_kfac.rollouts.inputs import Inputs, InputStream
from trpo_kfac.rollouts.normalizers import ObservationNormalizer

Actor = Callable[[Inputs], Dict[str, np.ndarray]]  # to "samples" [N, A], and whatever else is worth keeping
LONGEST_OVERRUN = 100_000  # steps that `whole_episodes` waits for an episode's end


class Batch(NamedTuple):
    inputs: Inputs  # [T * N, ...], by time and then env, exactly as the policy saw them
    outputs: Dict[str, np.ndarray]  # the actor's [T * N, ...]; its "samples" are neither rescaled nor clipped
    raw_vectors: np.ndarray  # [T * N, width], before normalising
    rewards: np.ndarray  # [T, N]
    discounted_sums: np.ndarray  # [T, N] of the episode's rewards so far, for the reward normaliser
    terminated: np.ndarray  # [T, N]
    truncated: np.ndarray  # [T, N]
    bootstrap_inputs: Inputs  # a row for each truncation, by time and then env; then N rows for the batch's end
    episodes: List[Episode]  # those that finished

    def next_values(self, values: np.ndarray, bootstrap_values: np.ndarray, at_time_limits: bool) -> np.ndarray:
        """The value of what each step led to [T, N], given those of `inputs` [T, N] and of `bootstrap_inputs`."""
        envs = values.shape[1]
        following = np.concatenate([values[1:], bootstrap_values[None, -envs:]])
        following[self.truncated] = bootstrap_values[:-envs] if at_time_limits else 0
        following[self.terminated] = 0
        return following


class Collector:
    def __init__(
        self, config: Config, envs: VectorEnv, normalizer: ObservationNormalizer, actor: Actor, timesteps: int = 0
    ) -> None:
        self._config, self._envs, self._normalizer, self._actor = config, envs, normalizer, actor
        self._actions = ActionCodec(envs.spaces.action, config.policy.rescale_actions)
        self._stream = InputStream(config.inputs, envs.spaces, normalizer, envs.num_envs)
        self._ahead: Union[Batch, Exception, None] = None
        if normalizer.needs_warmup and config.inputs.warmup_steps:
            self._restart("the normaliser's warm-up", 0)
            self._warm_up()
        self._restart("training", timesteps)

    def collect(self) -> Batch:
        ahead, self._ahead = self._ahead, None
        if isinstance(ahead, Exception):
            raise ahead
        rollout = self._config.rollout
        return ahead or self._collect(rollout.steps, rollout.steps + LONGEST_OVERRUN * rollout.whole_episodes)

    def collect_ahead(self) -> None:
        """Make the batch, or meet the failure, that the next `collect` gives.

        Only on envpool: a callback may change an env that is written in Python, and expects the next batch to show it.
        And not if collecting moves the normaliser: this iteration's checkpoint would then depend on `threads`.
        """
        if self._envs.backend == "envpool" and not self._config.inputs.update_every_step:
            try:
                self._ahead = self.collect()
            except Exception as error:
                self._ahead = error

    def _warm_up(self) -> None:
        steps = -(-self._config.inputs.warmup_steps // self._envs.num_envs)
        longest = self._config.rollout.steps  # the length whose memory has been checked
        for done in range(0, steps, longest):
            length = min(longest, steps - done)
            batch = self._collect(length, length)
            if not self._config.inputs.update_every_step:
                self._normalizer.update(batch.raw_vectors)

    def _restart(self, activity: str, timesteps: int) -> None:
        self._tracker = EpisodeTracker(self._envs, self._config.env.info_keys, activity, timesteps)
        self._observation = self._tracker.reset()
        self._stream.restart()
        self._discounted = np.zeros(self._envs.num_envs)
        self._lives = np.full(self._envs.num_envs, -np.inf)

    def _collect(self, least: int, most: int) -> Batch:
        """At least `least` steps, and then on to an episode's end or to `most` steps."""
        inputs: List[Inputs] = []
        outputs: List[Dict[str, np.ndarray]] = []
        bootstraps: List[Inputs] = []
        episodes: List[Episode] = []
        rows: List[Tuple[np.ndarray, ...]] = []
        while len(rows) < least or (len(rows) < most and not self._tracker.finished):
            if self._config.inputs.update_every_step:
                self._normalizer.update(self._observation["vector"])
            seen = self._stream.inputs(self._observation)
            outputs.append(self._actor(seen))
            samples = outputs[-1]["samples"]
            step = self._tracker.step(self._actions.to_env(samples))
            self._stream.advance(seen, samples)
            terminated, truncated = self._ends(step)
            self._discounted = self._config.gamma * self._discounted + step.reward
            inputs.append(seen)
            rows.append((self._observation["vector"], step.reward, self._discounted, terminated, truncated))
            episodes.extend(self._tracker.finished.values())
            if step.final_observation is not None:
                ended = step.terminated | step.truncated
                cut = {name: array[truncated[ended]] for name, array in step.final_observation.items()}
                bootstraps.append(self._stream.inputs(cut, truncated))
                self._stream.restart(ended)
                self._discounted = np.where(ended, 0, self._discounted)
            self._observation = step.observation
        bootstraps.append(self._stream.inputs(self._observation))
        raw_vectors, *by_step = zip(*rows)
        rewards, sums, terminated, truncated = map(np.array, by_step)
        return Batch(
            _joined(inputs),
            _joined(outputs),
            np.concatenate(raw_vectors),
            rewards,
            sums,
            terminated,
            truncated,
            _joined(bootstraps),
            episodes,
        )

    def _ends(self, step: Step) -> Tuple[np.ndarray, np.ndarray]:
        """True ends and time limits as the learner sees them."""
        if not self._config.env.end_on_life_loss:
            return step.terminated, step.truncated
        lost = step.info["lives"] < self._lives
        self._lives = np.where(step.episode_over, -np.inf, step.info["lives"])
        return step.terminated | lost, step.truncated & ~lost


def _joined(parts: Sequence[Dict[str, np.ndarray]]) -> Dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
