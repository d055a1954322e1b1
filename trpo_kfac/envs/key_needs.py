"""What each config key needs, in order to have an effect on a run.

Every key of the schema is in `NEEDS` or in `ALWAYS_WORK`. A test holds both against real runs.
"""

import dataclasses
from typing import Callable, List, Optional, Tuple

from trpo_kfac.config.schema import CONVOLUTIONS, Config, NetworkConfig
from trpo_kfac.envs.factory import kind_of, runs_on_envpool
from trpo_kfac.envs.spaces import Space, Spaces


@dataclasses.dataclass(frozen=True)
class Facts:
    """What the conditions ask about a run. With no `spaces`, it gives a key the benefit of the doubt."""

    config: Config
    spaces: Optional[Spaces]

    def observes(self, test: Callable[[Space], object]) -> bool:
        return self.spaces is None or any(test(leaf) for _, leaf in self.spaces.observation.leaves())

    @property
    def has_images(self) -> bool:
        return self.observes(lambda leaf: leaf.layout)

    @property
    def has_box_actions(self) -> bool:
        return self.spaces is None or self.spaces.action.kind == "Box"

    @property
    def policy_uses_kfac(self) -> bool:
        config = self.config
        if config.algo == "sac":
            return config.sac.optimizer == "kfac"
        return config.algo == "acktr" or (config.algo == "trpo" and config.trpo.preconditioner == "kfac")

    @property
    def critic_uses_kfac(self) -> bool:
        return not self.config.critic.shared and self.config.critic.optimizer == "kfac"

    @property
    def kfac_has_convolutions(self) -> bool:
        policy, critic = self.config.policy, self.config.critic
        return (self.policy_uses_kfac and _may_convolve(policy)) or (self.critic_uses_kfac and _may_convolve(critic))

    @property
    def has_memory(self) -> bool:
        return bool(self.config.policy.cell or (self.config.critic.cell and not self.config.critic.shared))

    @property
    def standardises(self) -> bool:
        return self.config.inputs.normalize and self.observes(_is_continuous)


def _may_convolve(network: NetworkConfig) -> bool:
    return network.torso in CONVOLUTIONS or ":" in network.torso


def _has_own_cell(network: NetworkConfig) -> bool:
    return network.memory != "none" and network.torso != "lstm"


def _is_continuous(leaf: Space) -> bool:
    return leaf.kind == "Box" and not leaf.layout


def _keys(prefix: str, names: str) -> Tuple[str, ...]:
    return tuple(prefix + name for name in names.split())


_KFAC = "damping damping_form debias decay samples update_every invert_every"
_FIRST_WEIGHTS = "init output_init init_scale output_scale"
_CRITICS_OWN = "torso torso_kwargs hidden filters activation init_scale weight_decay conv_weight_decay optimizer"
_CRITICS_MEMORY = "memory memory_size"
_CRITICS_FIT = "learning_rate momentum max_gradient_norm epochs minibatches"

# (keys, what they need, whether the run has it). A key that stands in several rows needs all of them.
NEEDS: List[Tuple[Tuple[str, ...], str, Callable[[Facts], object]]] = [
    (
        (
            *_keys("", "gae_lambda rewards.update_every_step"),
            *_keys("rollout.", "standardize_advantages advantage_floor advantage_decay"),
            *_keys("exploration.", "novelty entropy longest_horizon until"),
            *_keys("policy.", "entropy_bonus bound_penalty kl_samples"),
            *_keys("critic.", "epochs minibatches ema_decay kfac.restart_ratio kfac.warmup_steps"),
            *_keys("kfac.", "targets quick_log_std"),
        ),
        "an on-policy algorithm",
        lambda run: not run.config.replays,
    ),
    (("limits.replay_gb",), "algo=sac", lambda run: run.config.replays),
    (("sac.target_entropy",), "a sac.temperature_rate", lambda run: run.config.sac.temperature_rate),
    (("sac.kl_target",), "sac.optimizer=kfac", lambda run: run.policy_uses_kfac),
    (("init_parts",), "init_from", lambda run: run.config.init_from),
    (
        ("env.workers",),
        "env.backend=process or ray",
        lambda run: run.config.env.backend in ("process", "ray") or run.config.env.pixels,
    ),
    (("env.ray_address",), "env.backend=ray", lambda run: run.config.env.backend == "ray"),
    (
        ("env.timeout_seconds",),
        "an env in Python, and this one runs on envpool",
        lambda run: not runs_on_envpool(run.config.env),
    ),
    (
        ("env.action_mask",),
        "Discrete or MultiDiscrete actions, and an env in Python",
        lambda run: (run.spaces is None or run.spaces.action.categories) and not runs_on_envpool(run.config.env),
    ),
    (("env.severity",), "an env.corruption", lambda run: run.config.env.corruption != "none"),
    (("env.pixels",), "an env with states; a game shows its frames already", lambda run: not kind_of(run.config.env)),
    (
        _keys("env.image.", "size grey smooth stack"),
        "frames that env.pixels renders; a game's are set by env.kwargs",
        lambda run: run.config.env.pixels and not kind_of(run.config.env),
    ),
    (
        _keys("env.image.", "layout guess"),
        "an observation with two axes or more",
        lambda run: run.observes(lambda leaf: leaf.kind == "Box" and len(leaf.shape) > 1),
    ),
    (("env.image.guess",), "env.image.layout=auto", lambda run: run.config.env.image.layout == "auto"),
    (
        ("rollout.advantage_floor", "rollout.advantage_decay"),
        "rollout.standardize_advantages",
        lambda run: run.config.rollout.standardize_advantages,
    ),
    (("inputs.normalize",), "continuous observations that are no images", lambda run: run.observes(_is_continuous)),
    (
        _keys("inputs.", "clip min_std update_every_step"),
        "standardised observations",
        lambda run: run.standardises,
    ),
    (("inputs.subtract_background",), "images", lambda run: run.has_images),
    (
        ("inputs.warmup_steps",),
        "standardised observations, or inputs.subtract_background",
        lambda run: run.standardises or (run.config.inputs.subtract_background and run.has_images),
    ),
    (
        ("inputs.warmup_steps",),
        "a run with no init_from, whose normaliser is kept",
        lambda run: not run.config.init_from,
    ),
    (("inputs.scale_categories",), "discrete observations", lambda run: run.observes(lambda leaf: leaf.categories)),
    (
        ("inputs.previous_observation", "inputs.stack"),
        "observations that are no images; env.image.stack repeats rendered frames",
        lambda run: run.observes(lambda leaf: not leaf.layout),
    ),
    (("inputs.previous_observation",), "inputs.stack=1", lambda run: run.config.inputs.stack == 1),
    (("rollout.sequence_steps",), "a policy.memory or a critic.memory", lambda run: run.has_memory),
    (("policy.memory_size",), "a policy.memory", lambda run: _has_own_cell(run.config.policy)),
    (("critic.memory_size",), "a critic.memory", lambda run: _has_own_cell(run.config.critic)),
    (("rewards.update_every_step",), "a rewards.scale", lambda run: run.config.rewards.scale != "none"),
    (
        ("exploration.until",),
        "a bonus or a growing horizon",
        lambda run: any(
            (run.config.exploration.novelty, run.config.exploration.entropy, run.config.exploration.longest_horizon)
        ),
    ),
    (
        (
            "policy.log_std",
            "policy.rescale_actions",
            "policy.bound_penalty",
            "kfac.quick_log_std",
            "acktr.log_std_step",
            "trpo.log_std_step",
        ),
        "Box actions",
        lambda run: run.has_box_actions,
    ),
    (
        ("policy.log_std", *_keys("policy.", _FIRST_WEIGHTS), *_keys("critic.", _FIRST_WEIGHTS)),
        "new weights, and init_from brings its own",
        lambda run: run.config.starts_afresh,
    ),
    (("policy.row_kl_ratio",), "algo=acktr or trpo", lambda run: run.config.algo in ("acktr", "trpo")),
    (
        _keys("policy.", "hidden activation init_scale"),
        "a shipped torso",
        lambda run: ":" not in run.config.policy.torso,
    ),
    (
        _keys("critic.", "hidden activation init_scale"),
        "a shipped torso",
        lambda run: ":" not in run.config.critic.torso,
    ),
    (("policy.filters",), "a shipped torso with convolutions", lambda run: run.config.policy.torso in CONVOLUTIONS),
    (("critic.filters",), "a shipped torso with convolutions", lambda run: run.config.critic.torso in CONVOLUTIONS),
    (("policy.conv_weight_decay",), "a torso with convolutions", lambda run: _may_convolve(run.config.policy)),
    (("critic.conv_weight_decay",), "a torso with convolutions", lambda run: _may_convolve(run.config.critic)),
    (("critic.loss_weight",), "critic.shared=true", lambda run: run.config.critic.shared),
    (
        _keys("critic.", f"{_CRITICS_OWN} {_CRITICS_MEMORY} {_CRITICS_FIT}"),
        "critic.shared=false",
        lambda run: not run.config.critic.shared,
    ),
    (
        ("critic.momentum",),
        "critic.optimizer=kfac or momentum",
        lambda run: run.config.critic.optimizer in ("kfac", "momentum"),
    ),
    (
        ("critic.max_gradient_norm",),
        "first-order steps: another critic.optimizer, or critic.kfac.warmup_steps",
        lambda run: run.config.critic.optimizer != "kfac" or run.config.critic.kfac.warmup_steps,
    ),
    (
        ("critic.learning_rate",),
        "critic.kfac.scale_up=false",
        lambda run: (
            not (run.critic_uses_kfac and run.config.critic.kfac.scale_up) or run.config.critic.kfac.warmup_steps
        ),
    ),
    (
        _keys("critic.kfac.", f"{_KFAC} kl_target scale_up restart_ratio warmup_steps warmup_share"),
        "critic.optimizer=kfac and critic.shared=false",
        lambda run: run.critic_uses_kfac,
    ),
    (("critic.kfac.restart_ratio",), "a critic.momentum", lambda run: run.config.critic.momentum),
    (("critic.kfac.warmup_share",), "critic.kfac.warmup_steps", lambda run: run.config.critic.kfac.warmup_steps),
    (("kfac.engine",), "K-FAC, for the policy or the critic", lambda run: run.policy_uses_kfac or run.critic_uses_kfac),
    (
        _keys("kfac.", f"{_KFAC} targets quick_log_std"),
        "K-FAC for the policy: algo=acktr, trpo with its preconditioner, or sac.optimizer=kfac",
        lambda run: run.policy_uses_kfac,
    ),
    (_keys("kfac.", "patches calibrate patch_damping"), "K-FAC on convolutions", lambda run: run.kfac_has_convolutions),
    (
        ("kfac.patch_damping",),
        "a damping_form of relative",
        lambda run: "relative" in (run.config.kfac.damping_form, run.config.critic.kfac.damping_form),
    ),
    (("kfac.patches",), "kfac.engine=builtin", lambda run: run.config.kfac.engine == "builtin"),
    (
        _keys("acktr.", "adaptive_kl adapt_momentum"),
        "acktr.step_size_schedule=adaptive",
        lambda run: run.config.acktr.step_size_schedule == "adaptive",
    ),
    (("acktr.adapt_momentum",), "an acktr.momentum", lambda run: run.config.acktr.momentum),
    (("acktr.warmup_share",), "acktr.warmup_steps", lambda run: run.config.acktr.warmup_steps),
    (
        _keys("acktr.", "step_size step_size_schedule"),
        "acktr.scale_up=false",
        lambda run: not run.config.acktr.scale_up or run.config.acktr.warmup_steps or run.config.acktr.adapt_momentum,
    ),
    (("a2c.adaptive_kl",), "a2c.schedule=adaptive", lambda run: run.config.a2c.schedule == "adaptive"),
    (("a2c.momentum",), "a2c.optimizer=momentum", lambda run: run.config.a2c.optimizer == "momentum"),
    (("ppo.momentum",), "ppo.optimizer=momentum", lambda run: run.config.ppo.optimizer == "momentum"),
    (
        ("ppo.clip",),
        "more than one step on a batch",
        lambda run: run.config.ppo.epochs * run.config.ppo.minibatches > 1,
    ),
    (("eval.sample_actions",), "eval.every", lambda run: run.config.eval.every),
    (("record.frames", "record.video"), "record.every", lambda run: run.config.record.every),
]

# Those of `eval` and `record` are stored, and the commands of the same names use them later.
ALWAYS_WORK = (
    *_keys("", "version algo algo_kwargs steps seed gamma threads init_from time_limit_minutes python_path"),
    *_keys("env.", "id kwargs num_envs backend wrappers max_episode_steps info_keys end_on_life_loss action_repeat"),
    *_keys("env.", "corruption image.camera"),
    *_keys("rollout.", "steps whole_episodes bootstrap_time_limits"),
    *_keys("", "inputs.previous_action rewards.scale rewards.clip"),
    *_keys("policy.", "torso torso_kwargs memory weight_decay"),
    *_keys("critic.", "shared action_features step_feature constant_feature"),
    *_keys(
        "acktr.", "kl_target kl_schedule scale_up epochs minibatches momentum warmup_steps kl_limit_ratio backtracks"
    ),
    *_keys("trpo.", "kl_target kl_schedule step_size damping preconditioner cg_iterations backtracks"),
    *_keys("a2c.", "optimizer learning_rate schedule max_gradient_norm"),
    *_keys("ppo.", "optimizer learning_rate schedule max_gradient_norm epochs minibatches"),
    *_keys("sac.", "updates_per_step batch_size actor_every random_steps return_steps tau twins optimizer"),
    *_keys("sac.", "learning_rate schedule temperature temperature_rate std_form"),
    *_keys("replay.", "size save refill"),
    *_keys("eval.", "every episodes max_steps target_return env_id env_kwargs"),
    *_keys("record.", "every episodes max_steps view video_format format size"),
    *_keys("", "checkpoint.every checkpoint.keep limits.batch_gb limits.network_gb"),
)
