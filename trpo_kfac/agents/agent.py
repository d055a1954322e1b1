"""The networks and normalisers of one agent: all that playing needs, and what training improves."""

from typing import Any, Dict

import numpy as np

from trpo_kfac.config import Config
from trpo_kfac.envs.seeding import generator
from trpo_kfac.envs.spaces import ActionCodec, ObservationCodec, Spaces
from trpo_kfac.envs.spaces.masks import NAMES
from trpo_kfac.envs.spaces.views import View
from trpo_kfac.graph import Runtime
from trpo_kfac.graph.chunks import chunked
from trpo_kfac.messages import InputError
from trpo_kfac.nets.building import BuildModels, build_sensors
from trpo_kfac.nets.model import q_function
from trpo_kfac.rollouts.episode_clock import FixedLength, StepEstimate
from trpo_kfac.rollouts.normalizers import ObservationNormalizer, RewardNormalizer
from trpo_kfac.rollouts.trajectory import IDLE, Inputs
from trpo_kfac.system.cores import thread_count


class Agent:
    """Usable once `runtime.start()` has been called; until then a learner may add to the graph."""

    def __init__(self, config: Config, spaces: Spaces, build_models: BuildModels) -> None:
        self.config = config
        self.spaces = spaces
        self.build_models = build_models
        codec = ObservationCodec(spaces.observation)
        self.image = codec.image
        self.has_images = codec.image is not None
        # On the small matrices of a state task, more threads only spin on the cores that the simulator needs.
        self.threads = thread_count(config.threads) if self.has_images else 1
        self.runtime = runtime = Runtime(self.threads, device=config.device)
        self.observations = ObservationNormalizer(config.inputs, codec.continuous, codec.category_counts)
        self.actions = ActionCodec.of(spaces.action, config.policy)
        self.rewards = RewardNormalizer(config)
        self._step_estimate = StepEstimate(codec.width)
        with runtime.graph.as_default():
            self.sensors = build_sensors(runtime, config, spaces)
            self.models = build_models(config, spaces, self.sensors, generator(config.seed, "weights"))
            self.policy, self.critic = self.models.policy, self.models.critic
            distribution = self.policy.distribution
            inputs = self.policy.inputs
            parameters = distribution.parameters()
            values = self.critic.distribution.mode()[:, 0]
            kept = {"samples": distribution.sample(self.policy.noise)}
            if self.has_images:  # a second pass over the batch would cost more than fetching these at every step
                kept.update({f"old_{name}": tensor for name, tensor in parameters.items()})
                kept.update({"old_values": values} if config.critic.shared else {})
            self.next_memory = {memory.name: memory.next_state for memory in self.models.memories}
            kept.update(self.next_memory)
            acting = self.critic.inputs if self.critic.memory else inputs
            self._sample = runtime.function({**acting, "noise": self.policy.noise}, list(kept.values()))
            self.outputs = {"mode": distribution.mode(), **parameters, "value": values}
            self._mode = runtime.function(acting, [self.outputs["mode"], *self.next_memory.values()])
            self._distribution = runtime.function(inputs, list(parameters.values()))
            self.action_features = distribution.features()
            self._features = chunked(runtime.function(inputs, [self.action_features]), average=False)
            self._value = chunked(runtime.function(self.critic.inputs, [values]), average=False)
            twins = self.models.q_networks
            if twins:
                self._q_values = chunked(q_function(twins), average=False)
        networks = [model.parameters for model in (self.policy, self.critic, *twins)]
        networks += [part.parameters for part in (self.models.encoder, self.models.dynamics) if part]
        self.parameters = {parameters.network.name: parameters for parameters in networks}
        self.has_values = True  # False for a cloned policy, and an imported one that came without its critics
        self.is_masked = False  # whether it has been trained with forbidden actions
        self._parameter_names, self._kept_names = list(parameters), list(kept)

    @property
    def remembers(self) -> bool:
        """Whether its outputs depend on the episode so far."""
        inputs = self.config.inputs
        return bool(
            inputs.past_observations or inputs.previous_action or self.config.critic.step_feature or self.next_memory
        )

    @property
    def hidden_units(self) -> int:
        """Of its largest network, for one sample."""
        return max(
            sum(call.outputs.shape[1:].num_elements() or 0 for layer in each.network.layers for call in layer.calls)
            for each in self.parameters.values()
        )

    @property
    def observes_mask(self) -> bool:
        """Whether its action mask is a part of the observation."""
        has_key = any(key in NAMES for key, _ in self.spaces.observation.parts)
        return has_key and self.config.env.action_mask == "auto" and bool(self.spaces.action.categories)

    @property
    def acting_view(self) -> View:
        """All of the observation that acting needs: the policy's keys, and a mask."""
        observation, keys = self.spaces.observation, self.config.policy.keys
        masks = [str(key) for key, _ in observation.parts if key in NAMES and self.observes_mask]
        return View(observation, keys and [*keys, *masks])

    @property
    def values_from_acting_view(self) -> bool:
        """Whether it has a critic, and that one needs no more of the observation."""
        critic = View(self.spaces.observation, self.config.critic.keys)
        return self.has_values and (
            self.config.critic.shared or not np.greater(critic.leaves, self.acting_view.leaves).any()
        )

    def require_unmasked(self, remedy: str) -> None:
        """Call before it acts without a mask. It has learnt nothing about the actions that were forbidden."""
        if self.is_masked:
            raise InputError(f"This policy was trained with action masks, and would choose forbidden actions: {remedy}")

    def sample(self, inputs: Inputs, rng: np.random.Generator) -> Dict[str, np.ndarray]:
        """The "samples", each recurrent cell's next state, and what else an update needs to know of this step."""
        noise = self.policy.distribution.draw_noise(rng, len(inputs["step"]))
        outputs = dict(zip(self._kept_names, self._sample({**self._acting_inputs(inputs), "noise": noise})))
        return {**outputs, "noise": noise} if self.config.kfac.targets == "played" else outputs

    def mode(self, inputs: Inputs) -> Dict[str, np.ndarray]:
        """The most likely "samples", and each recurrent cell's next state."""
        return dict(zip(["samples", *self.next_memory], self._mode(self._acting_inputs(inputs))))

    def distribution(self, inputs: Inputs) -> Dict[str, np.ndarray]:
        return dict(zip(self._parameter_names, self._distribution(inputs)))

    def critic_inputs(self, inputs: Inputs) -> Inputs:
        sees_the_policy = "action_features" in self.critic.inputs
        return {**inputs, "action_features": self._features(inputs)[0]} if sees_the_policy else inputs

    def value(self, inputs: Inputs) -> np.ndarray:
        """[B], in the learner's units. `in_env_units` converts them."""
        self.require_values()
        return self._value(self.critic_inputs(inputs))[0].astype(np.float64)

    def q_values(self, inputs: Inputs, samples: np.ndarray) -> np.ndarray:
        """[B, 2], each twin's, in the learner's units."""
        if not self.models.q_networks:
            raise InputError(
                f"An agent of algo={self.config.algo} has no Q values. Use `value`, or train with algo=sac or knac."
            )
        self.require_values()
        first_factor = np.zeros(len(samples))  # KNAC's are asked about one discrete factor, and any gives the value
        return self._q_values({**inputs, "action": samples, "factor": first_factor})[0].astype(np.float64)

    def follow_steps(self, vectors: np.ndarray, steps: np.ndarray) -> None:
        """Learn what `in_env_units` needs from raw observations and their indices, once `rewards` has taken them in."""
        if self.rewards.fixed_length.value:
            is_real = steps != IDLE
            self._step_estimate.update(vectors[is_real], steps[is_real])

    def forget_episode_length(self) -> None:
        """For another env, whose episodes may have one length too, but not the same."""
        if self.rewards.fixed_length.value:
            self.rewards.fixed_length = FixedLength()
            self._step_estimate = StepEstimate(len(self.observations.shift))

    def in_env_units(self, values: Any, vectors: Any) -> Any:
        """Values [B] for the networks' input vectors [B, width]. Both may be arrays or tensors.

        Where episodes have one length, the critic leaves out the rewards' offset, whose sum depends on the steps left.
        """
        if not self.rewards.fixed_length.value:
            return self.rewards.in_env_units(values, 0)
        steps, error = self._step_estimate(vectors, self.observations.shift, self.observations.scale)
        return self.rewards.in_env_units(values, steps, error)

    def require_values(self) -> None:
        if not self.has_values:
            raise InputError(
                "This policy was cloned, or imported without its critics, so it has no values. "
                "Train on from it with init_from."
            )

    def state(self) -> Dict[str, Any]:
        return {
            **{name: parameters.split(parameters.values) for name, parameters in self.parameters.items()},
            "observations": self.observations.state(),
            "rewards": self.rewards.state(),
            **({"step_estimate": self._step_estimate.state()} if self.rewards.fixed_length.value else {}),
            **({"background": self.sensors.background.state()} if self.sensors.background else {}),
            **({"is_masked": True} if self.is_masked else {}),
        }

    def state_without_critics(self) -> Dict[str, Any]:
        critics = set(self.parameters) - {"policy"}
        return {**{name: part for name, part in self.state().items() if name not in critics}, "has_values": False}

    def load_state(self, state: Dict[str, Any]) -> None:
        self.has_values = state.get("has_values", self.config.critic.shared or "critic" in state)
        self.is_masked = state.get("is_masked", False)
        critics_fit = ("dynamics" in state) == ("dynamics" in self.parameters)  # SAC's read no model, and KNAC's may
        for name in self.parameters if self.has_values and critics_fit else ["policy"]:
            self.parameters[name].assign(self.parameters[name].join(state[name]))
        self.load_normalizers(state)

    def load_normalizers(self, state: Dict[str, Any]) -> None:
        self.observations.load_state(state["observations"])
        self.rewards.load_state(state["rewards"])
        if "step_estimate" in state:
            self._step_estimate.load_state(state["step_estimate"])
        if self.sensors.background and "background" in state:  # `init_parts=normalizers` may bring none
            self.sensors.background.load_state(state["background"])

    def _acting_inputs(self, inputs: Inputs) -> Inputs:
        return self.critic_inputs(inputs) if self.critic.memory else inputs
