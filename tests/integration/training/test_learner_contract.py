"""A new learner or stored callback needs a registration, and no change to the trainer."""

import numpy as np
import pytest

import trpo_kfac
from tests.support.helpers import column
from tests.support.toy_envs import Toy
from trpo_kfac.algorithms.learner import Description, Learner
from trpo_kfac.algorithms.on_policy import networks
from trpo_kfac.config.algorithms import ALGORITHMS, AlgorithmRecord
from trpo_kfac.rollouts.parts import StoredCallback
from trpo_kfac.rollouts.trend import Trend
from trpo_kfac.storage.store import open_source


class Costly(Toy):
    def step(self, action):
        *result, info = super().step(action)
        return (*result, {**info, "cost": 2 * float(action[0])})


class CountsCosts(Learner):
    build_models = staticmethod(networks.build_models)

    def __init__(self, config, spaces):
        super().__init__(config, spaces, ["a stream of its own"])
        self.trend, self.seen = Trend(), 0

    def describe(self):
        return Description(*["nothing"] * (len(Description._fields) - len(Description._field_defaults)))

    def update(self, batch, progress, collect_ahead=None):
        np.testing.assert_allclose(batch.info["cost"], 2 * batch.outputs["samples"][..., 0].clip(-1, 1), atol=1e-6)
        self.seen += batch.info["cost"].size
        needed = "explained_variance", "kl", "entropy", "gamma", "non_finite_steps", "critic_non_finite_steps"
        return {**dict.fromkeys(needed, 0), "seen": self.seen}

    def state(self):
        return {"seen": self.seen, **super().state()}

    def load_state(self, state):
        super().load_state(state)
        self.seen = state["seen"]


def test_a_registered_learner_gets_its_info_and_trains_resumes_and_loads(train, monkeypatch):
    record = AlgorithmRecord(learner=f"{__name__}:CountsCosts", info_keys=lambda config: ["cost"])
    monkeypatch.setitem(ALGORITHMS, "a2c", record)
    run = train("algo=a2c", f"env.id={__name__}:Costly", "steps=64")
    assert "info_cost" not in trpo_kfac.resume(run, ["steps=128"]).metrics
    assert column(run, "seen") == [32, 64, 96, 128]
    assert trpo_kfac.load(run).act([0.1, 0.2]).shape == (1,)


def test_a_learner_with_no_cost_critic_refuses_a_limit(train, monkeypatch):
    monkeypatch.setitem(ALGORITHMS, "a2c", AlgorithmRecord(learner=f"{__name__}:CountsCosts"))
    with pytest.raises(trpo_kfac.InputError, match=r"no cost critic.*constraint\.limit"):
        train("algo=a2c", f"env.id={__name__}:Costly", "constraint.limit=1")


class CountsUpdates(StoredCallback):
    updates = 0

    def before_update(self, batch):
        return batch._replace(episodes=[episode._replace(proxy_score=7.0) for episode in batch.episodes])

    def after_update(self, timesteps):
        self.updates += 1
        return {"counted": self.updates}

    def state(self):
        return {"updates": self.updates}

    def load_state(self, state):
        self.updates = state["updates"]

    def forget_task(self):
        self.updates = 0


def test_a_stored_callback_resumes_and_its_proxy_scores_reach_the_trend_but_not_the_log(train, monkeypatch):
    monkeypatch.setattr("trpo_kfac.training.trainer.open_stored_callbacks", lambda *_: {"mine": CountsUpdates()})
    run = train("env.id=tests.support.toy_envs:Constant")
    assert open_source(run).state["learner"]["exploration"]["trend"]["periods"][0] == [7, 0]
    assert run.metrics["return_mean"] == 5
    trpo_kfac.resume(run, ["steps=160"])
    trpo_kfac.resume(run, ["steps=192", "env.kwargs.reward=2"])
    assert column(run, "counted") == [1, 2, 3, 4, 5, 1]
