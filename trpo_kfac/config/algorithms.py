"""The registration of the shipped algorithms: each one's config section, and a record of what follows from choosing it.

A new learner is a folder in `trpo_kfac/algorithms`, and its section and record here. This module imports no TensorFlow,
so that a wrong config is refused at once.
"""

from dataclasses import dataclass
from typing import Any, Callable, Dict, List, Mapping, NamedTuple, Optional, Sequence, Tuple

from trpo_kfac.config import needs
from trpo_kfac.config.fields import setting
from trpo_kfac.messages import InputError

Values = Dict[str, Any]  # by dotted key

FIRST_ORDER = ("adam", "rmsprop", "momentum")
SCHEDULES = ("linear", "constant")
_ADAPTIVE_STEP = needs.given("step_size_schedule", "adaptive")
_BOUNDED_STEP = needs.Need(
    "acktr.scale_up=false",
    lambda run: not run.section.scale_up or run.section.warmup_steps or run.section.adapt_momentum,
)
_SEVERAL_STEPS = needs.Need(
    "more than one step on a batch", lambda run: run.section.epochs * run.section.minibatches > 1
)


class AlgorithmRecord(NamedTuple):
    """Its functions take the `Config`."""

    learner: str = "trpo_kfac.algorithms.on_policy.learner:OnPolicyLearner"
    policy_step: Callable[[Any], str] = lambda config: config.algo  # the on-policy learner's `Algorithm`
    other_sections: Sequence[str] = ()  # of the config, besides the one with its name
    traits: Sequence[str] = ("on-policy",)  # which the needs of common keys ask for
    uses_kfac: Callable[[Any], bool] = lambda config: False  # for the policy
    info_keys: Callable[[Any], Sequence[str]] = lambda config: ()  # the learner gets these in `Trajectory.info`
    check: Callable[[Any], None] = lambda config: None  # refuses the common keys that it can't work with
    weight_meaning: Tuple[str, ...] = ()  # further keys that give its stored weights their meaning, for `init_from`
    defaults: Mapping[str, Any] = {}  # for keys outside its section
    image_defaults: Mapping[str, Any] = {}
    memory_defaults: Mapping[str, Any] = {}  # for a recurrent cell above dense layers
    choices: Mapping[Tuple[str, Any], Values] = {}  # the defaults that a key's value brings


@dataclass(frozen=True)
class AcktrConfig:
    kl_target: float = setting(0.04, "The step is scaled to this predicted KL.", above=0)
    kl_schedule: str = setting("linear", "How that target falls over the run.", choices=SCHEDULES)
    scale_up: bool = setting(False, "Lengthen a shorter step to that KL too, whatever `step_size` is.")
    step_size: float = setting(1.5, "Largest multiple of the natural gradient.", _BOUNDED_STEP, above=0)
    step_size_schedule: str = setting(
        "linear", "How that bound moves.", _BOUNDED_STEP, choices=(*SCHEDULES, "adaptive")
    )
    adaptive_kl: float = setting(0.002, "The measured KL is kept within a factor 2 of this.", _ADAPTIVE_STEP, above=0)
    epochs: int = setting(1, "Passes over each batch.", least=1)
    minibatches: int = setting(1, "Steps in each pass, each scaled to `kl_target`.", least=1)
    momentum: float = setting(0.0, "Applied after the scaling.", least=0, below=1)
    adapt_momentum: bool = setting(
        False, "The momentum so far moves with the adapted step size.", _ADAPTIVE_STEP, needs.given("momentum")
    )
    warmup_steps: int = setting(0, "The first steps are momentum SGD, with no KL check.", least=0, fixed=True)
    warmup_share: float = setting(1.0, "Their rate, as a share of the step size.", needs.given("warmup_steps"), above=0)
    log_std_step: float = setting(
        1.0, "Multiplies the natural gradient of the log standard deviation.", needs.BOX_ACTIONS, above=0
    )
    kl_limit_ratio: Optional[float] = setting(
        3.0, "Shrink an update whose KL is above this times its steps' targets.", above=0
    )
    backtracks: int = setting(8, "Shrinks before the step is undone.", least=0, most=100)


@dataclass(frozen=True)
class TrpoConfig:
    kl_target: float = setting(0.04, "Predicted KL of the full step, damping included; the KL limit too.", above=0)
    kl_schedule: str = setting("linear", "How it falls over the run.", choices=SCHEDULES)
    step_size: float = setting(0.7, "Largest multiple of the natural gradient.", above=0)
    damping: float = setting(0.2, "Added to the Fisher matrix's diagonal.", least=0)
    preconditioner: str = setting("kfac", "`none` is textbook CG.", choices=("kfac", "none"), fixed=True)
    cg_iterations: int = setting(3, "Conjugate-gradient iterations.", least=1, most=1000)
    log_std_step: float = setting(0.5, "Multiplies the step of the log standard deviation.", needs.BOX_ACTIONS, above=0)
    backtracks: int = setting(10, "Shrinks before the step is undone.", least=0, most=100)


@dataclass(frozen=True)
class CpoConfig(TrpoConfig):
    """Its step is TRPO's, kept within the limit."""

    step_size: float = setting(2.0, "Largest multiple of the natural gradient.", above=0)


@dataclass(frozen=True)
class FirstOrderConfig:
    optimizer: str = setting("adam", "The policy's optimiser.", choices=FIRST_ORDER, fixed=True)
    learning_rate: float = setting(3e-3, "Its step size.", above=0)
    schedule: str = setting("linear", "How that falls over the run.", choices=SCHEDULES)
    momentum: float = setting(0.9, "For `momentum`.", needs.given("optimizer", "momentum"), least=0, below=1)
    max_gradient_norm: Optional[float] = setting(
        None, "Clips the gradient, and so gives rare events less than their weight.", above=0
    )


@dataclass(frozen=True)
class A2cConfig(FirstOrderConfig):
    schedule: str = setting("linear", "How that moves over the run.", choices=(*SCHEDULES, "adaptive"))
    adaptive_kl: float = setting(
        0.002, "The measured KL is kept within a factor 2 of this.", needs.given("schedule", "adaptive"), above=0
    )


@dataclass(frozen=True)
class PpoConfig(FirstOrderConfig):
    learning_rate: float = setting(3e-4, "Its step size.", above=0)
    clip: float = setting(0.2, "How far the likelihood ratio may gain from leaving 1.", _SEVERAL_STEPS, above=0)
    epochs: int = setting(10, "Passes over each batch.", least=1)
    minibatches: int = setting(32, "Steps in each pass.", least=1)


@dataclass(frozen=True)
class SacConfig:
    updates_per_step: float = setting(0.25, "Updates of the critics for each env step.", above=0, most=1000)
    batch_size: int = setting(256, "Steps that one update draws from the buffer.", least=2, most=10**6)
    actor_every: int = setting(2, "Updates of the critics for each of the policy and the temperature.", least=1)
    random_steps: int = setting(5000, "Uniform actions before the first update; at most a quarter of the run.", least=0)
    return_steps: int = setting(3, "Rewards that a target sums before it adds a Q value.", least=1, most=100)
    tau: float = setting(0.02, "How far the target networks move to the critics at each update.", above=0, most=1)
    twins: str = setting("min", "How the two Q values become one.", choices=("min", "mean"))
    optimizer: str = setting("adam", "The policy's optimiser.", choices=("adam", "kfac"), fixed=True)
    learning_rate: float = setting(1e-3, "Its step size; for K-FAC, the largest one.", above=0)
    kl_target: float = setting(
        1e-3, "Largest predicted KL of the policy's K-FAC step.", needs.given("optimizer", "kfac"), above=0
    )
    schedule: str = setting("linear", "How the policy's and the critics' steps fall over the run.", choices=SCHEDULES)
    temperature: float = setting(0.02, "Initial weight of the entropy, in scaled rewards.", least=1e-9, most=1e6)
    temperature_rate: float = setting(3e-3, "Adam's step size for its logarithm; 0 keeps it fixed.", least=0, most=1)
    target_entropy: float = setting(
        -1.0, "What the temperature aims at, for each action element.", needs.given("temperature_rate"), most=0.69
    )
    std_form: str = setting(
        "exp", "How an output becomes a standard deviation.", choices=("exp", "softplus"), fixed=True
    )


@dataclass(frozen=True)
class KnacConfig:
    effort: float = setting(1.0, "Learning for each env step, as a multiple of the default.", above=0, most=100)
    replay_ratio: Optional[float] = setting(
        None,
        "Samples that each critic is fitted to, for each env step at an effort of 1. By default, from 80 in a short "
        "run down to 16 in one of a million steps.",
        above=0,
        most=1000,
    )
    batch_size: int = setting(512, "Samples in one step of a critic or of the policy.", least=2, most=10**6)
    optimizer: str = setting("kfac", "The policy's optimiser.", choices=("kfac", "adam"), fixed=True)
    kl_target: float = setting(
        0.02, "The policy's first steps are scaled to this predicted KL.", needs.given("optimizer", "kfac"), above=0
    )
    learning_rate: float = setting(3e-3, "Adam's initial step size.", needs.given("optimizer", "adam"), above=0)
    target: str = setting(
        "lambda_returns",
        "What gives the critics' targets. Your own takes what `lambda_returns` takes.",
        choices=("lambda_returns",),
        importable=True,
    )
    trace_decay: Optional[float] = setting(
        None, "The λ of those targets. By default it falls from 0.85 to 0.5.", least=0, most=1
    )
    pessimism: Optional[float] = setting(
        None,
        "0 takes the twins' mean, and 1 their minimum. By default it falls from 1 to 0.5 where episodes end early and "
        "there is no constraint, and is 0 elsewhere.",
        least=0,
        most=10,
    )
    target_entropy: Optional[float] = setting(
        None,
        "What the temperature aims at: nats for each element of a Box, by default falling from -0.5 to -1. With no "
        "Box, a share of the most that the allowed actions can have, by default falling from 0.3 to 0.03.",
        least=-10,
        most=1,
    )
    model: bool = setting(
        True,
        "The critics read a learnt model's predictions, unless there is an image, a memory or a discrete part of the "
        "action, or the observation is wider than their layers.",
        needs.BOX_ACTIONS,
        fixed=True,
    )
    image_shift: float = setting(
        0.0, "The encoder learns from images shifted by up to this share of their side.", needs.IMAGES, least=0, below=1
    )


@dataclass(frozen=True)
class ReplayConfig:
    size: int = setting(1_000_000, "The latest steps that the buffer keeps.", least=2)
    dataset: Optional[str] = setting(None, "Logged steps to learn from too: a .csv or .npz file, or one of Minari's.")
    save: bool = setting(True, "Checkpoints carry the buffer, so that `resume` is exact.")
    hindsight: bool = setting(True, "Replay most steps as if a goal reached later had been the one.", needs.GOALS)
    refill: int = setting(
        50_000, "Steps that `resume` collects first if the buffer is lost; at most a quarter of those left.", least=0
    )


@dataclass(frozen=True)
class AlgorithmSections:
    """A part of `Config`."""

    acktr: AcktrConfig = AcktrConfig()
    trpo: TrpoConfig = TrpoConfig()
    cpo: CpoConfig = CpoConfig()
    a2c: A2cConfig = A2cConfig()
    ppo: PpoConfig = PpoConfig()
    sac: SacConfig = SacConfig()
    knac: KnacConfig = KnacConfig()
    replay: ReplayConfig = ReplayConfig()


def for_both_networks(**values: Any) -> Values:
    return {f"{network}.{name}": value for network in ("policy", "critic") for name, value in values.items()}


def _acktr(config: Any) -> str:
    adapts, is_played = config.acktr.step_size_schedule == "adaptive", config.kfac.targets == "played"
    as_in_paper = adapts or is_played or config.acktr.warmup_steps or config.kfac.quick_log_std
    return "trpo_kfac.algorithms.on_policy." + ("paper.steps:PaperAcktr" if as_in_paper else "acktr:Acktr")


def _check_cpo(config: Any) -> None:
    if config.constraint.limit is None:
        raise InputError("algo=cpo keeps an episode's cost within a limit. Set constraint.limit, or use algo=trpo.")


def _check_replay(config: Any, least_steps: int = 0) -> None:
    name = config.family.upper()
    if config.critic.shared or config.critic.action_features:
        raise InputError(
            f"{name}'s critics are networks of their own, which get the action itself. "
            "Leave out critic.shared and critic.action_features."
        )
    if config.replay.hindsight and (config.policy.cell or config.learns_reward):
        raise InputError(
            "replay.hindsight gives single steps another goal, which neither a recurrent cell nor a learnt reward can "
            "follow. Set replay.hindsight=false."
        )
    if config.replay.dataset and (config.constraint.limit is not None or config.policy.cell):
        raise InputError(
            "Logged steps have no cost and no recurrent state, so they can't be learnt from with constraint.limit or "
            "policy.memory. Leave that out. For a policy that sees the past, set inputs.stack=4."
        )
    least = max(config.batch_size, least_steps)
    if config.replay.size < least:
        raise InputError(
            f"replay.size={config.replay.size} holds less than one batch of the envs, or than the steps before the "
            f"first update. Raise it to {least} or more."
        )


def _check_sac(config: Any) -> None:
    only_knac_has = {
        "constraint.limit": config.constraint.limit is not None,
        "a recurrent cell": config.policy.cell or config.critic.cell,
        "policy.losses": config.policy.losses,
    }
    for feature in (feature for feature, is_set in only_knac_has.items() if is_set):
        raise InputError(f"SAC can't have {feature}. Use algo=knac, or an on-policy algorithm such as acktr.")
    _check_replay(config, config.sac.random_steps)


def _check_knac(config: Any) -> None:
    if "lstm" in (config.policy.torso, config.critic.torso) or config.critic.cell != config.policy.cell:
        raise InputError(
            "KNAC's policy and critics share one recurrent cell. Set policy.memory, and leave out critic.memory and "
            "the torso `lstm`."
        )
    _check_replay(config)
    if config.critic.optimizer not in ("eigen_adam", "adam"):
        raise InputError("KNAC's critics are fitted by critic.optimizer=eigen_adam or adam. Choose one of those.")


_KNAC_CRITIC = {"critic.learning_rate": 6e-3}
_A2C_CRITIC = {"critic.epochs": 4, "critic.minibatches": 1}

ALGORITHMS = {
    "acktr": AlgorithmRecord(
        policy_step=_acktr,
        traits=("on-policy", "line search"),
        uses_kfac=lambda config: True,
        image_defaults={
            "kfac.damping_form": "relative",
            "kfac.damping": 1.0,  # it keeps the dense layers from fitting single samples
            "kfac.patch_damping": 0.05,  # it lets the convolutions whiten
            "acktr.kl_target": 0.01,
            "acktr.momentum": 0.5,
            "acktr.step_size_schedule": "constant",
        },
    ),
    "trpo": AlgorithmRecord(
        policy_step=lambda config: "trpo_kfac.algorithms.on_policy.trpo:Trpo",
        traits=("on-policy", "line search"),
        uses_kfac=lambda config: config.trpo.preconditioner == "kfac",
        defaults={"kfac.damping": 0.2},
        choices={("trpo.preconditioner", "none"): {"trpo.cg_iterations": 10}},
    ),
    "cpo": AlgorithmRecord(
        policy_step=lambda config: "trpo_kfac.algorithms.on_policy.cpo:Cpo",
        traits=("on-policy", "line search", "constrained step"),
        uses_kfac=lambda config: config.cpo.preconditioner == "kfac",
        check=_check_cpo,
        defaults={"kfac.damping": 0.2},
        choices={("cpo.preconditioner", "none"): {"cpo.cg_iterations": 10}},
    ),
    "a2c": AlgorithmRecord(
        policy_step=lambda config: "trpo_kfac.algorithms.on_policy.a2c:A2c",
        defaults={"critic.optimizer": "adam", "rollout.steps": 32, "checkpoint.every": 200, **_A2C_CRITIC},
        image_defaults={"a2c.learning_rate": 7e-4},
        choices={
            ("critic.optimizer", "adam"): {**_A2C_CRITIC, "critic.learning_rate": 3e-3},
            ("critic.optimizer", "rmsprop"): _A2C_CRITIC,
            ("critic.optimizer", "momentum"): _A2C_CRITIC,
            ("a2c.optimizer", "rmsprop"): {"a2c.learning_rate": 7e-4},
            ("a2c.optimizer", "momentum"): {"a2c.learning_rate": 0.01, "a2c.max_gradient_norm": 0.5},
        },
    ),
    "ppo": AlgorithmRecord(
        policy_step=lambda config: "trpo_kfac.algorithms.on_policy.ppo:Ppo",
        defaults={"critic.optimizer": "adam"},
        image_defaults={"ppo.epochs": 3, "ppo.minibatches": 4, "ppo.learning_rate": 5e-4},
        choices={("ppo.optimizer", "momentum"): {"ppo.learning_rate": 0.002, "ppo.max_gradient_norm": 0.5}},
        memory_defaults={"ppo.minibatches": 4, "critic.minibatches": 4},  # a step on few sequences costs as much
    ),
    "sac": AlgorithmRecord(
        learner="trpo_kfac.algorithms.replay.sac.learner:SacLearner",
        other_sections=["replay"],
        traits=["replay"],
        uses_kfac=lambda config: config.sac.optimizer == "kfac",
        check=_check_sac,
        weight_meaning=("policy.log_std", "sac.std_form"),  # its standard deviation is a function of an output
        defaults={
            "env.num_envs": 16,
            "rollout.steps": 16,
            "checkpoint.every": 200,
            "inputs.warmup_steps": 0,
            "exploration.novelty": 0.0,
            "exploration.longest_horizon": None,
            "policy.log_std": -0.5,
            "policy.bound_penalty": 0.0,
            **for_both_networks(activation="relu", init="columns", weight_decay=0.0),
            "critic.optimizer": "adam",
            "critic.output_scale": 0.1,
            "kfac.damping": 0.03,
        },
        image_defaults={
            "critic.shared": False,
            "inputs.warmup_steps": 1024,
            "replay.size": 200_000,
            "sac.batch_size": 64,
        },
        choices={
            ("sac.optimizer", "kfac"): {"sac.learning_rate": 1.0, "kfac.update_every": 4, "kfac.invert_every": 5},
            ("critic.optimizer", "kfac"): {"critic.kfac.update_every": 4, "critic.kfac.invert_every": 5},
        },
    ),
    "knac": AlgorithmRecord(
        learner="trpo_kfac.algorithms.replay.knac.learner:KnacLearner",
        other_sections=["replay"],
        traits=["replay", "explores", "eigen_adam", "image encoder"],
        uses_kfac=lambda config: config.knac.optimizer == "kfac",
        check=_check_knac,
        weight_meaning=("policy.log_std", "knac.model"),  # its standard deviation is a function of an output
        defaults={
            "rollout.steps": 32,
            "checkpoint.every": 200,
            "inputs.warmup_steps": 0,
            "rewards.scale": "largest",
            "exploration.novelty": 0.02,
            "exploration.longest_horizon": 400,
            "policy.log_std": -0.5,
            "policy.bound_penalty": 0.0,
            "policy.weight_decay": 0.0,
            **for_both_networks(activation="rms_relu", init="columns", output_scale=0.01),
            "critic.optimizer": "eigen_adam",
            "critic.weight_decay": 0.05,
            **_KNAC_CRITIC,
            "kfac.damping": 0.03,
            "kfac.decay": 0.9,
            "kfac.update_every": 4,
            "kfac.invert_every": 4,
        },
        image_defaults={
            **for_both_networks(hidden=[128, 128], activation="rms_relu", init="columns", init_scale=1.0),
            "critic.torso": "mlp",
            "gamma": 0.97,  # over a longer horizon, the encoder's errors drown what one action changes
            "exploration.longest_horizon": None,
            "critic.shared": False,
            "inputs.warmup_steps": 1024,
            "knac.replay_ratio": 4.0,
            "knac.batch_size": 256,
            "replay.size": 150_000,
            "kfac.samples": 1024,
            "kfac.update_every": 4,
        },
        memory_defaults={
            **for_both_networks(hidden=[128, 128]),
            "policy.log_std": -0.5,
            "inputs.previous_action": True,
        },
        # A pixel of an env's own image may be a cell, where a shift gives another state.
        choices={("critic.optimizer", "adam"): _KNAC_CRITIC, ("env.pixels", True): {"knac.image_shift": 0.03}},
    ),
}
# A user's `Algorithm`, named by its import path. It may read any key of the policy.
OWN_ALGORITHM = AlgorithmRecord(traits=("on-policy", "line search"), uses_kfac=lambda config: True)


def record_of(algo: str, family: str) -> AlgorithmRecord:
    """A user's subclass has its parent's record, with itself in the parent's place."""
    record = ALGORITHMS.get(family, OWN_ALGORITHM)
    own: Values = {"learner": algo} if "replay" in record.traits else {"policy_step": lambda config: algo}
    return record if algo == family else record._replace(**own)


def class_of(config: Any) -> str:
    """The import path of the class that `algo` stands for: a replay learner, or an on-policy `Algorithm`."""
    record = config.algorithm
    return record.learner if "replay" in record.traits else record.policy_step(config)


def steps_for_logs(rows: int) -> int:
    """KNAC learns from so many logged steps with the work of an online run of this length."""
    return min(max(rows // 5, 20_000), 1_000_000)


def weight_decay_for_logs(rows: int) -> float:
    """Of KNAC's critics, which would learn the luck of a small log by heart. A prior weighs as 1 / the data."""
    return min(max(10_000 / rows, 0.05), 1.0)


def uses_hindsight(config: Any, has_goals: bool) -> bool:
    return has_goals and "replay" in config.algorithm.traits and config.replay.hindsight


def owners_of(name: str) -> List[str]:
    """The algorithms whose sections hold this key. A common key has none."""
    section = name.partition(".")[0]
    return [algo for algo, record in ALGORITHMS.items() if section in (algo, *record.other_sections)]


def applies_to(name: str, *algorithms: Optional[str]) -> bool:
    """Whether this key is common, or one of these algorithms has it."""
    owners = owners_of(name)
    return not owners or any(algo in owners for algo in algorithms)


def owners_text(name: str) -> str:
    return f"algo={' or '.join(owners_of(name))}"
