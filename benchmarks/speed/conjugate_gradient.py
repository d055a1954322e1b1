"""How much of the exact natural gradient's gain conjugate gradient finds, with and without K-FAC.

A step along x that is scaled to a fixed KL gains in proportion to g'x / sqrt(x'Ax), where A is the damped Fisher
matrix. The table shows that, over its value for the exact solution, on batches of a TRPO run on HalfCheetah-v4.
"""

import numpy as np
import threadpoolctl

from trpo_kfac.agents.agent import Agent
from trpo_kfac.agents.collector import Collector
from trpo_kfac.algorithms import Objective
from trpo_kfac.algorithms.on_policy.learner import OnPolicyLearner
from trpo_kfac.algorithms.on_policy.trpo import fisher_product_function
from trpo_kfac.algorithms.stepper import Curvature
from trpo_kfac.config.load import load_config
from trpo_kfac.envs.factory import make_envs
from trpo_kfac.optim.conjugate_gradient import conjugate_gradient
from trpo_kfac.rollouts.returns import gae, standardize
from trpo_kfac.rollouts.trajectory import Trajectory, as_rows

ITERATIONS = (1, 2, 3, 5, 10, 15, 25)
BATCHES, EVERY, EXACT = 100, 20, 200


class Probe:
    """A second view of the agent's policy, with factors of its own that see every batch, as TRPO's do."""

    def __init__(self, agent: Agent) -> None:
        self._damping = agent.config.trpo.damping
        with agent.runtime.graph.as_default():
            models = agent.models
            self._objective = Objective(models, agent.config)
            self._gradient = self._objective.gradient_function(self._objective.loss)
            self._product = fisher_product_function(self._objective)
            self.curvature = Curvature([models.policy], agent.config.kfac, agent.config, np.random.default_rng(0))

    def shares(self, batch: Trajectory, advantages: np.ndarray) -> np.ndarray:
        """[plain or K-FAC, ITERATIONS]."""
        rows = {**as_rows({**batch.inputs, **batch.outputs}), "advantages": standardize(advantages)}
        rows = self._objective.with_old_policy(rows)
        gradient, kfac = self._gradient(rows), self.curvature.preconditioner

        def multiply(vector: np.ndarray) -> np.ndarray:
            return self._product(rows, vector) + self._damping * vector

        def gain(iterations: int, preconditioned: bool) -> float:
            x = conjugate_gradient(multiply, gradient, iterations, kfac if preconditioned else None).x
            return gradient @ x / np.sqrt(x @ multiply(x))

        return np.array([[gain(count, use) for count in ITERATIONS] for use in (False, True)]) / gain(EXACT, True)


def main() -> None:
    threadpoolctl.threadpool_limits(1)
    config, tables = load_config("mujoco/trpo"), []
    with make_envs(config.env, seed=0) as envs:
        learner = OnPolicyLearner(config, envs.spaces)
        probe = Probe(learner.agent)
        learner.agent.runtime.start()
        collector = Collector(config, envs, learner.actor(envs))
        for index in range(1, BATCHES + 1):
            batch = collector.collect()
            probe.curvature.observe(as_rows(batch.inputs))
            if index % EVERY == 0:
                rewards, ends = (
                    learner.agent.rewards(batch.rewards, batch.terminated),
                    batch.terminated | batch.truncated,
                )
                advantages = gae(rewards, *learner.values(batch), ends, config.gamma, config.gae_lambda)
                tables.append(probe.shares(batch, advantages.ravel()))
            learner.update(batch, index * config.batch_size / config.steps)
    print(f"Share of the exact gain, mean of {len(tables)} batches")
    print("  CG iterations" + "".join(f"{count:6}" for count in ITERATIONS))
    for name, row in zip(("plain", "with K-FAC"), np.mean(tables, axis=0)):
        print(f"  {name:13}" + "".join(f"{share:6.2f}" for share in row))
    wins = sum(table[1, ITERATIONS.index(3)] >= table[0, ITERATIONS.index(10)] for table in tables)
    print(f"  3 with K-FAC match or beat 10 plain ones on {wins} of {len(tables)} batches")


if __name__ == "__main__":
    main()
