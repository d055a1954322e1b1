"""The applied tasks, and the scores that their suite stores: against their models, and against their envs."""

import importlib

import numpy as np
import pytest

from trpo_kfac.config.code.trust import is_trusted
from trpo_kfac.examples import battery, heating, inventory, maintenance, planning, pricing, routing
from trpo_kfac.experiments.suites.suite import load_suite

ENTRIES = load_suite("applied").tasks
TASKS = pytest.mark.parametrize("task", ENTRIES, ids=lambda task: task.rpartition(":")[2])
POLICIES = ("random", "heuristic", "reference")


def env_and_policy(task, name):
    path, _, class_name = task.partition(":")
    module = importlib.import_module(path)
    env = getattr(module, class_name)()
    env.action_space.seed(0)

    def at_random(_):
        masks = [np.int8(env.action_masks())] if hasattr(env, "action_masks") else []
        return env.action_space.sample(*masks)

    return env, at_random if name == "random" else getattr(module, name)


def episode(env, policy, seed):
    """Its observations, actions and rewards."""
    observation, _ = env.reset(seed=seed)
    while True:
        action = policy(observation)
        following, reward, terminated, truncated, _ = env.step(action)
        yield observation, action, reward
        if terminated or truncated:
            return
        observation = following


def returns(task, name, episodes):
    env, policy = env_and_policy(task, name)
    return np.array([sum(reward for *_, reward in episode(env, policy, seed)) for seed in range(episodes)])


def way(task):
    return ENTRIES[task]["reference"] - ENTRIES[task]["random"]


def expected_returns(model, states, steps, choose=None):
    """For each first state. `choose(step)` gives a table of actions; without it, all allowed ones are as likely."""
    values = np.zeros(states)
    for step in reversed(range(steps)):
        action_values = model(step, values)
        if choose:
            values = np.take_along_axis(action_values, choose(step)[..., None], -1)[..., 0]
        else:
            is_allowed = np.isfinite(action_values)
            values = np.where(is_allowed, action_values, 0).sum(-1) / is_allowed.sum(-1)
    return values


def tabulated(states, action_in):
    return np.reshape([action_in(*state) for state in np.ndindex(states)], states)


def exact_inventory(policy):
    states = (3, 41 if policy else 320, 11)  # random orders pile up

    def order(product, stock, on_order):
        return policy(np.float32([stock] * 3 + [on_order] * 3))[product]

    table = policy and tabulated(states, order)
    values = expected_returns(inventory.action_values, states, inventory.DAYS, policy and (lambda _: table))
    first = inventory.Inventory().reset()[0].astype(int)
    return values[range(3), first[:3], first[3:]].sum()


def exact_routing(policy):
    def team(kind, *queues):
        return policy({"kind": kind, "queues": np.float32(queues)})

    table = policy and tabulated(routing.STATES, team)
    values = expected_returns(routing.action_values, routing.STATES, routing.JOBS, policy and (lambda _: table))
    first = routing.Routing().reset()[0]["queues"].astype(int)
    return np.mean([values[(kind, *first)] for kind in routing.JOB_MIX])


def exact_pricing(policy):
    states = (pricing.STOCK + 1,)

    def prices(day):
        return tabulated(states, lambda stock: planning.nearest(pricing.PRICES, policy(np.float32([day, stock]))[0]))

    def between_prices(day, values):
        action_values = pricing.action_values(day, values)
        return (action_values[:, 1:] + action_values[:, :-1]) / 2

    if policy:
        return expected_returns(pricing.action_values, states, pricing.DAYS, prices)[-1]
    return expected_returns(between_prices, states, pricing.DAYS)[-1]


def exact_maintenance(policy):
    states = maintenance.STATES
    table = policy and tabulated(states, lambda *state: policy(np.float32(state)))
    return expected_returns(maintenance.action_values, states, maintenance.WEEKS, policy and (lambda _: table))[0, 0]


EXACT = {inventory: exact_inventory, routing: exact_routing, pricing: exact_pricing, maintenance: exact_maintenance}


def task_of(module):
    return next(task for task in ENTRIES if task.startswith(f"{module.__name__}:"))


@pytest.mark.parametrize("name", [pytest.param("random", marks=pytest.mark.slow), "heuristic", "reference"])
@pytest.mark.parametrize("module", EXACT, ids=lambda module: module.__name__)
def test_a_stored_score_is_that_of_dynamic_programming(module, name):
    assert EXACT[module](getattr(module, name, None)) == pytest.approx(ENTRIES[task_of(module)][name], abs=0.3)


@pytest.mark.parametrize(("module", "grid", "first"), [(battery, battery.CHARGES, 0), (heating, heating.INSIDES, 20)])
def test_a_reference_on_a_grid_scores_what_its_model_expects(module, grid, first):
    states, task = (len(grid), len(module.DEVIATIONS)), task_of(module)
    tables = planning.best_actions(module.action_values, states, module.HOURS)
    values = expected_returns(module.action_values, states, module.HOURS, lambda time: tables[time % 24])
    expected = values[planning.nearest(grid, first), planning.nearest(module.DEVIATIONS, 0)]
    assert expected == pytest.approx(ENTRIES[task]["reference"], abs=0.001 * way(task))


@pytest.mark.parametrize("episodes", [25, pytest.param(1000, marks=pytest.mark.slow)])
@TASKS
def test_the_envs_give_the_stored_scores(task, episodes):
    played, entry = {name: returns(task, name, episodes) for name in POLICIES}, ENTRIES[task]
    checks = [(played[name], entry[name]) for name in POLICIES]
    checks.append((played["reference"] - played["heuristic"], entry["reference"] - entry["heuristic"]))
    for found, stored in checks:
        assert found.mean() == pytest.approx(stored, abs=4 * found.std() / np.sqrt(episodes))
    assert entry["random"] < entry["heuristic"] < entry["reference"]
    if episodes >= 1000:
        (trial,) = load_suite("applied").trials([f"env.id={task}"], 1)
        assert played["reference"].std() / np.sqrt(trial.config.eval.episodes) <= 0.005 * way(task)


@TASKS
def test_every_policy_stays_within_the_spaces_and_meets_the_same_luck(task):
    next_draws = set()
    for name in POLICIES:
        env, policy = env_and_policy(task, name)
        for step, (observation, action, _) in enumerate(episode(env, policy, seed=3)):
            assert env.observation_space.contains(observation) and env.action_space.contains(action)
            if step == 30:
                next_draws.add(env.np_random.random())
    assert len(next_draws) == 1


def test_a_team_without_the_skill_refuses_the_job():
    env = routing.Routing()
    next(seed for seed in range(20) if env.reset(seed=seed)[0]["kind"] == 0)
    assert env.action_masks() == [True, False, False, True]
    with pytest.raises(ValueError, match="action_masks"):
        env.step(2)


def test_a_season_ends_when_all_is_sold():
    steps = list(episode(pricing.Pricing(), lambda _: [pricing.LOWEST_PRICE], seed=0))
    assert len(steps) < pricing.DAYS and sum(reward for *_, reward in steps) == pricing.STOCK * pricing.LOWEST_PRICE


def test_a_strangers_run_on_a_shipped_task_needs_no_trust():
    assert all(is_trusted({"env.id": task}) for task in ENTRIES)
    assert not is_trusted({"env.id": "trpo_kfac.examples.inventory:gym.make"})
