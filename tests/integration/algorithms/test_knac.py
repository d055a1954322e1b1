"""KNAC's equations against NumPy and known answers, and what it shares with the other algorithms."""

import json

import numpy as np
import pytest
from scipy import special, stats

import trpo_kfac
from tests.integration.algorithms.test_replay import Unsteady, UnsteadyChoice
from tests.integration.algorithms.test_sac import Parabola
from tests.support import toy_envs
from tests.support.cases import slow_case
from tests.support.helpers import KNAC, SAC, Rig, assert_finite, assert_identical, column, weights
from tests.support.toy_envs import AnySpaces, box, spaces
from trpo_kfac import InputError, RunError
from trpo_kfac.algorithms.replay.knac.action_factors import BARRIER
from trpo_kfac.algorithms.replay.knac.effort import effort_of
from trpo_kfac.cli.main import main
from trpo_kfac.config import load_config
from trpo_kfac.nets.distributions import SquashedGaussian
from trpo_kfac.rollouts.exploration import gives_guidance
from trpo_kfac.storage.store import open_source

LEARNS = [*KNAC, "policy.hidden=[32]", "critic.hidden=[32,32]", "knac.replay_ratio=16", "knac.batch_size=64"]


def network(arrays, inputs, gate=lambda hidden: hidden > 0):
    hidden = inputs @ np.float64(arrays["hidden_0/weight"]) + arrays["hidden_0/bias"]
    hidden = hidden / np.sqrt(np.mean(hidden**2, axis=-1, keepdims=True) + 1e-6)
    return hidden * gate(hidden) @ arrays["output/weight"] + arrays["output/bias"]


def with_predictions(agent, played):
    return np.concatenate([played, network(agent["dynamics"], played, lambda z: np.clip(z / 4 + 0.5, 0, 1))], axis=-1)


def value_and_entropy(policy, agent, inputs, noise, pessimism):
    vector, outputs = inputs["vector"], network(policy, inputs["vector"])
    if "mask" in inputs:
        probabilities = special.softmax(np.where(inputs["mask"], outputs, -np.inf), axis=-1)
        entropy = stats.entropy(probabilities, axis=-1)
    else:
        mean, std = outputs[..., :1], np.exp(3 * np.tanh(outputs[..., 1:] + np.arctanh(0.5)) - 2)
        drawn, probabilities = mean + std * noise, 1
        entropy = (np.log(1 - np.tanh(drawn) ** 2) - stats.norm.logpdf(drawn, mean, std))[..., 0]
        vector = with_predictions(agent, np.concatenate([vector, np.tanh(drawn)], axis=-1))
    twins = np.array([network(agent[name], vector) for name in ("critic", "twin_critic")])
    q_values = (1 - pessimism) * twins.mean(axis=0) + pessimism * twins.min(axis=0)
    return (probabilities * q_values).sum(axis=-1), entropy


class Cut(Unsteady):
    def reset(self, **arguments):
        result, self.truncates = super().reset(**arguments), True
        return result


@pytest.fixture(params=[Unsteady, UnsteadyChoice, Cut])
def trained(request, monkeypatch):
    """A learner after some updates, a schedule, 16 segments, and the noise that each of their rows will get."""
    rig = Rig(*KNAC, "exploration.novelty=0", "critic.output_scale=1", env=request.param)
    rig.iterate(4)
    rig.learner.rounds.policy_updater.temperature = 0.3
    noise = np.random.default_rng(1).standard_normal((16, 1), np.float32)
    monkeypatch.setattr(SquashedGaussian, "draw_noise", lambda *arguments: noise)
    schedule = rig.learner._schedule(0.5)._replace(
        gamma=0.9, trace_decay=0.6, pessimism=0.7, box_entropy=0.2, discrete_entropy=0.2
    )
    return (
        rig,
        schedule,
        rig.learner.rounds.with_predictions(rig.learner.draw_segments(0.5)),
        noise,
        request.param is not Cut,
    )


def test_its_targets_equal_a_plain_loops(trained):
    rig, schedule, segments, noise, can_terminate = trained
    agent, policy, seen = rig.agent.state(), rig.learner.rounds.policy_updater.state()["weights"], segments.next_inputs
    values, entropies = value_and_entropy(policy, agent, seen, noise, 0.7)
    soft = values + 0.3 * (entropies - 0.2 * (np.log(2) if "mask" in seen else 1))
    found = rig.learner.rounds.targets(segments, None, schedule)[..., 0]
    assert (~segments.continues).any() == can_terminate and (segments.ends & segments.continues).any()
    for index in range(16):
        for t in reversed(range(8)):
            wanted = segments.rewards[t, index] + 0.9 * soft[t, index] * segments.continues[t, index]
            if t < 7 and not segments.ends[t, index]:
                baseline = values[t, index]
                if not can_terminate:
                    played = np.concatenate([segments.inputs[name][t + 1, index] for name in ("vector", "action")])
                    played = with_predictions(agent, played)
                    baseline = np.mean([network(agent[name], played) for name in ("critic", "twin_critic")])
                wanted += 0.9 * 0.6 * (found[t + 1, index] - baseline)
            assert found[t, index] == pytest.approx(wanted, abs=1e-4)


def test_the_policys_gradient_is_that_of_its_soft_value_under_the_averaged_critics(trained, monkeypatch):
    rig, schedule, segments, noise, _ = trained
    updater, agent, gradients = rig.learner.rounds.policy_updater, rig.agent.state(), []
    for name in ("critic", "twin_critic"):
        newest, agent[name] = agent[name], rig.learner.state()[name]["average"]
        assert np.abs(newest["output/weight"] - agent[name]["output/weight"]).max() > 1e-3
    states, parameters = {name: array[0] for name, array in segments.inputs.items()}, updater.policy.parameters

    def loss(flat):
        value, entropy = value_and_entropy(parameters.split(flat), agent, states, noise, 0.7)
        if "mask" in states:
            logits = np.where(states["mask"], network(parameters.split(flat), states["vector"]), -np.inf)
            entropy = entropy + BARRIER * special.log_softmax(logits, axis=1)[states["mask"]].mean()
        return -(value + 0.3 * entropy).mean()

    flat = np.float64(parameters.values)
    wanted = [(loss(flat + nudge) - loss(flat - nudge)) / 2e-6 for nudge in 1e-6 * np.eye(len(flat))]
    monkeypatch.setattr(updater, "_step", lambda gradient, *rest: gradients.append(gradient))
    rig.learner.rounds._improve_policy([states], 0.0, schedule)
    np.testing.assert_allclose(gradients[0], wanted, atol=2e-5)


def test_a_step_has_about_its_kl():
    fresh = "kfac.damping=1e-3", "kfac.decay=0.5", "kfac.update_every=1", "kfac.invert_every=1"
    rig = Rig(*KNAC, "knac.kl_target=1e-3", *fresh, "knac.replay_ratio=32", "knac.batch_size=256")
    rig.iterate(20)
    # K-FAC leaves out the curvature between layers, so it underestimates a step that moves them together.
    assert 5e-4 < np.median([row["kl"] for row in rig.iterate(9)]) < 5e-3


@pytest.mark.parametrize(("truncates", "future"), [slow_case(False, 0), (True, 100)], ids=["true ends", "time limits"])
def test_it_learns_a_known_q_of_box_actions_in_the_envs_units(train, truncates, future):
    """Episodes have one step. With gamma 0.5, a best reward of 100 for ever after is worth 100 more."""
    run = train(*LEARNS, "steps=6000", "gamma=0.5", env=lambda: Parabola(length=1, truncates=truncates))
    policy, actions = trpo_kfac.load(run), np.array([[2.0], [3.0], [3.5]])
    action = policy.act([1, 1])
    noise_cost = future * np.var([policy.act([1, 1], deterministic=False) for _ in range(300)])
    wanted = 100 * (1 - (actions - 3) ** 2) + future - noise_cost
    np.testing.assert_allclose(policy.q_values([1, 1], actions), np.hstack([wanted, wanted]), atol=8)
    assert action == pytest.approx(3, abs=0.2)
    assert policy.value([1, 1]) == pytest.approx(policy.q_values([1, 1], action).mean(), abs=1e-2)


class Corridor(toy_envs.Toy):
    """Three cells. Action 6 moves on and pays 10 from the last; 5 quits for 2; 7 pays 100, but is forbidden."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(3, start=5)

    def observe(self):
        return self.t

    def action_masks(self):
        return [True, True, False]

    def step(self, action):
        assert action != 7
        self.t += 1
        return self.t, 2.0 if action == 5 else 10.0 * (self.t == 3), bool(action == 5 or self.t == 3), False, {}


def test_it_learns_a_known_q_of_masked_discrete_actions(train):
    run = train(*LEARNS, "steps=6000", "gamma=0.8", env=Corridor)
    policy = trpo_kfac.load(run)
    for cell, onward in enumerate([6.4, 8, 10]):
        np.testing.assert_allclose(policy.q_values(cell, [5, 6]), [[2, 2], [onward, onward]], atol=0.5)
        assert policy.act(cell, mask=[1, 1, 0]) == 6
        assert policy.value(cell, mask=[1, 0, 0]) == pytest.approx(policy.q_values(cell, 5).mean(), abs=1e-3)
    with pytest.raises(InputError, match="mask="):
        policy.value(0)
    assert abs(run.metrics["q_bias"]) < 1 and run.metrics["explained_variance"] > 0.9
    with pytest.raises(InputError, match="action 4 is not in the space"):
        policy.q_values(0, 4)


@pytest.mark.parametrize(
    ("observation", "action"),
    [
        slow_case(spaces.Discrete(4), box([-1, 2, 7], [5, 3, 7])),
        slow_case(spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3])]), spaces.Discrete(3, start=-1)),
        (spaces.Dict(a=box(0, 1, (2, 2)), b=box(0, 1, ())), box([-np.inf, 0, -1], [np.inf, np.inf, 1])),
        slow_case(box(0, 1, (2,)), spaces.Discrete(1)),
    ],
)
def test_any_state_trains_and_exports(train, tmp_path, observation, action):
    run = train(*KNAC, "inputs.stack=2", "inputs.previous_action=true", env=lambda: AnySpaces(observation, action))
    assert_finite(open_source(run.path).state)
    assert run.metrics["updates"] == 16 and not run.metrics["non_finite_steps"]
    toy_envs.require_declared(action, trpo_kfac.load(run).act(observation.sample(), deterministic=False))
    assert main(["export", str(run.path), "--format", "graphdef", "--out", str(tmp_path / "graph")]) == 0


@pytest.mark.slow
def test_the_commands_work_on_it_and_on_deepmind_control(tmp_path, capsys):
    words = ["env.id=PendulumSwingup-v1", "env.action_repeat=2", "env.max_episode_steps=18", "steps=1024"]
    assert main(["sweep", "algo=knac", "replay.size=600", *words, "--out", str(tmp_path / "s")]) == 0
    (run,) = (str(path.parent) for path in tmp_path.rglob("config.yaml"))
    assert main(["report", str(tmp_path / "s"), "--out", str(tmp_path / "report")]) == 0
    assert "knac" in capsys.readouterr().out
    assert main(["eval", run, "--json", "--stochastic"]) == 0
    assert json.loads(capsys.readouterr().out)["length_mean"] == 9
    for kind, code in {"savedmodel": 0, "onnx": 0, "zoo": 2}.items():
        assert main(["export", run, "--format", kind, "--out", str(tmp_path / kind)]) == code


def test_record_saves_its_values(train, tmp_path):
    run = train(*KNAC, "env.id=CartPole-v1").path
    assert main(["record", str(run), "--values", "--saliency", "--out", str(tmp_path / "seen")]) == 0
    values = np.load(tmp_path / "seen/episode_0_values.npz")
    np.testing.assert_allclose(values["values"], trpo_kfac.load(run).value(values["observations"]), rtol=1e-4)


def test_a_round_that_is_prepared_during_the_one_before_gives_the_same_run(train):
    settings = [*KNAC, "env.id=Pendulum-v1", "knac.replay_ratio=1000", "knac.batch_size=512", "steps=256"]
    runs = [train(*settings, f"threads={threads}") for threads in (1, 2)]
    assert effort_of(load_config(runs[0].path / "config.yaml")).rounds > 1
    assert_identical(*(open_source(run.path).state["learner"] for run in runs))


@pytest.mark.slow
def test_a_seed_decides_the_run_though_the_envs_play_while_it_learns(train):
    settings = [*KNAC, "env.id=Hopper-v4", "steps=640"]
    first = train(*settings)
    for part in ("agent", "learner"):
        assert_identical(*(open_source(run.path).state[part] for run in (first, train(*settings, "threads=2"))))
    assert not np.array_equal(*(weights(run)["policy"]["output/bias"] for run in (first, train(*settings, "seed=1"))))


@pytest.mark.slow
def test_init_from_trains_on_from_the_stored_policy(train):
    first = train(*KNAC)
    again = train(*KNAC, f"init_from={first.path}", "init_parts=weights", "seed=1", "steps=32", "knac.kl_target=1e-14")
    for name, array in open_source(again.path).state["learner"]["policy"]["weights"].items():
        np.testing.assert_allclose(array, weights(first)["policy"][name], atol=1e-5)


@pytest.mark.parametrize(("first", "second"), [(SAC, KNAC), slow_case(KNAC, SAC)], ids=["from sac", "to sac"])
def test_init_from_brings_the_policy_of_the_other_replay_learner(train, first, second):
    source = train(*first, "steps=32")
    rig = Rig(source=open_source(train(*second, f"init_from={source.path}", "steps=32").path).config)
    rig.agent.load_state(open_source(source.path).state["agent"])
    assert_identical(rig.agent.state()["policy"], weights(source)["policy"])


@pytest.mark.slow
def test_the_scale_of_the_rewards_does_not_matter(train):
    plain, scaled = (train(*KNAC, f"env.kwargs.scale={scale}") for scale in (1, 1024))
    assert_identical(weights(plain)["policy"], weights(scaled)["policy"])


@pytest.mark.parametrize(
    ("env", "kwargs", "is_pessimistic"),
    [
        ("Ragged", "{reward: 1}", True),
        slow_case("Ragged", "{reward: -1}", True),
        ("Ragged", "{truncates: true}", False),
        slow_case("Constant", "{reward: 1}", False),
    ],
)
def test_it_is_pessimistic_only_where_episodes_can_end_early(train, env, kwargs, is_pessimistic):
    run = train(*KNAC, f"env.id=tests.support.toy_envs:{env}", f"env.kwargs={kwargs}")
    assert (run.metrics["pessimism"] > 0) == is_pessimistic


@pytest.mark.parametrize(
    ("kwargs", "setting", "horizons"),
    [
        ("{truncates: true}", "seed=0", (50, 150)),
        slow_case("{}", "seed=0", (50, 400)),
        slow_case("{truncates: true}", "exploration.longest_horizon=120", (50, 120)),
        slow_case("{}", "exploration.longest_horizon=20", (20, 20)),
        slow_case("{truncates: true}", "gamma=0.9", (10, 10)),
    ],
)
def test_the_horizon_grows_further_where_no_time_limit_cuts_an_episode(kwargs, setting, horizons):
    rig = Rig(*KNAC, "env.id=tests.support.toy_envs:Constant", "steps=1e5", f"env.kwargs={kwargs}", setting)
    gammas = np.array([rig.learner.update(rig.collector.collect(), progress)["gamma"] for progress in (0, 1)])
    np.testing.assert_allclose(1 / (1 - gammas), horizons)


@pytest.mark.slow
def test_adam_can_fit_the_policy_and_the_critics(train):
    run = train(*LEARNS, "knac.optimizer=adam", "critic.optimizer=adam", "steps=4000", "env.kwargs.length=1")
    goals = np.linspace(-0.4, 0.4, 5)[:, None]
    np.testing.assert_allclose(trpo_kfac.load(run).act(np.hstack([goals, 0 * goals])), goals, atol=0.2)


def test_novelty_pays_only_where_the_rewards_give_no_guidance(train):
    runs = [train(*KNAC, "rollout.steps=32", f"env.id={task}") for task in ("MountainCar-v0", "HalfCheetah-v4")]
    assert [run.metrics["novelty_weight"] > 0 for run in runs] == [True, False]


def test_numbers_that_overflow_reach_no_weight(train, tmp_path):
    with pytest.raises(RunError, match="not finite in 10 iterations"):
        train(*KNAC, "steps=1e3", "rewards.scale=none", env=lambda: toy_envs.Constant(reward=3e38))
    assert_finite(weights(tmp_path / "run0"))
    assert column(tmp_path / "run0", "critic_non_finite_steps")[-1] == 8


@pytest.mark.parametrize(
    ("settings", "env", "message"),
    [
        ("policy.log_std=1", None, "between -5 and 1"),
        ("critic.optimizer=kfac", None, "eigen_adam or adam"),
        ("knac.replay_ratio=16 limits.batch_gb=0.0002", None, "Lower knac.replay_ratio"),
    ],
)
def test_what_it_cannot_do_is_refused(train, tmp_path, settings, env, message):
    with pytest.raises(InputError, match=message):
        train(*KNAC, *settings.split(), env=env)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("paying_envs", "is_paid"), [(1, True), (3, False)])
def test_one_lucky_start_does_not_turn_the_novelty_bonus_off(paying_envs, is_paid):
    rewards = np.tile(np.arange(4.0) < paying_envs, (8, 1)).astype(float)
    assert gives_guidance(rewards, np.zeros((8, 4, 2)), []) != is_paid


class Cart(toy_envs.Toy):
    """The action pushes it, and it is paid for being near 0."""

    def observe(self):
        if not self.t:
            self.state = self.rng.normal(size=2)
        return np.float32(self.state)

    def pay(self, action):
        self.state += np.array([0.1 * self.state[1], 0.5 * action[0] - 0.2 * self.state[1]])
        return -abs(self.state[0])


def test_its_model_learns_what_an_action_does_and_its_error_is_logged(train):
    run = train(*LEARNS, "steps=1500", env=lambda: Cart(truncates=True))
    errors = [error for error in column(run, "model_error") if np.isfinite(error)]
    assert errors[0] > 0.7 and errors[-1] < 0.2


@pytest.mark.parametrize(
    ("setting", "env", "has_model"),
    [
        slow_case("seed=0", None, True),
        ("knac.model=false", None, False),
        slow_case("inputs.stack=5", None, False),
        slow_case("seed=0", UnsteadyChoice, False),
    ],
)
def test_the_model_is_for_box_actions_and_observations_that_fit_its_layers(setting, env, has_model):
    rig = Rig(*KNAC, setting, env=env)
    assert ("dynamics" in rig.agent.state()) == ("model_error" in rig.iterate()[0]) == has_model


def test_its_state_holds_all_that_the_next_update_needs():
    first, second = Rig(*KNAC, env=Unsteady), Rig(*KNAC, "seed=1", env=Unsteady)
    for progress in (0.5, 0.88, 0.91):
        batch = first.collector.collect()
        for rig in (first, second):
            rig.learner.update(batch, progress)
    batch = first.collector.collect()
    second.agent.load_state(first.agent.state())
    second.learner.load_state(first.learner.state())
    for rig in (first, second):
        rig.learner.update(batch, 0.94)
    assert_identical(first.state(), second.state())
    assert len(second.learner.spare_policies()) == 4


def test_twice_the_effort_makes_twice_the_updates(train):
    once, twice = (train(*KNAC, f"knac.effort={effort}").metrics["updates"] for effort in (1, 2))
    assert twice == 2 * once
