"""Keeps a network's K-FAC factors up to date."""

from typing import Any, Dict, Sequence, Union

import numpy as np

from trpo_kfac.config.schema import Config, CriticKfacConfig, KfacConfig
from trpo_kfac.kfac.preconditioner import KfacSettings, Preconditioner
from trpo_kfac.nets.factory import Models
from trpo_kfac.nets.model import Model, Rows, take


class Curvature:
    """Over models with the same parameters: one, or the policy and the critic on its torso."""

    def __init__(
        self,
        models: Sequence[Model],
        own: Union[KfacConfig, CriticKfacConfig],
        config: Config,
        rng: np.random.Generator,
    ) -> None:
        self._models, self._own, self._rng = models, own, rng
        first, kfac = models[0], config.kfac
        outputs = [record for model in models for record in model.distribution.records(model.noise)]
        inputs = {**first.inputs, **{f"noise_{index}": model.noise for index, model in enumerate(models)}}
        settings = KfacSettings(
            engine=kfac.engine,
            damping=own.damping,
            decay=own.decay,
            invert_every=own.invert_every,
            patches=kfac.patches,
            calibrate=kfac.calibrate,
            max_gigabytes=config.limits.network_gb,
            damping_form=own.damping_form,
            patch_damping=kfac.patch_damping,
            debias=own.debias,
            check_layers=":" in config.policy.torso + config.critic.torso,  # a user's own torso
        )
        self.preconditioner = Preconditioner(first.runtime, first.parameters, outputs, inputs, settings)
        is_policy = isinstance(own, KfacConfig)
        self._replays_noise = is_policy and kfac.targets == "played" and not config.replays
        self._quick_log_std = is_policy and kfac.quick_log_std and "log_std" in self.preconditioner.known
        self._steps = 0

    @classmethod
    def of_policy(cls, models: Models, config: Config, rng: np.random.Generator) -> "Curvature":
        return cls(
            [models.policy, models.critic] if config.critic.shared else [models.policy], config.kfac, config, rng
        )

    def observe(self, rows: Rows) -> bool:
        """Call before each step. False if the factors were due, and these rows gave some that are not finite."""
        if self._steps % self._own.update_every == 0 and not self.preconditioner.update(self._feed(rows)):
            return False
        if self._quick_log_std:
            parameters = self.preconditioner.parameters
            variance = np.exp(2 * parameters.split(parameters.values)["log_std/value"])
            self.preconditioner.known["log_std"].fisher = 2 / (rows["advantages"].size * variance)
        self._steps += 1
        return True

    def state(self) -> Dict[str, Any]:
        return {"steps": self._steps, **self.preconditioner.state()}

    def load_state(self, state: Dict[str, Any]) -> None:
        self._steps = state["steps"]
        self.preconditioner.load_state(state)

    def _feed(self, rows: Rows) -> Rows:
        """A sample of the inputs, and noise for targets. Images are always shuffled: convolutions use the first few."""
        rows = {name: rows[name] for name in [*self._models[0].inputs, *["noise"] * self._replays_noise]}
        total, wanted = len(rows["vector"]), self._own.samples
        size = min(total, self._models[0].entries_for(wanted)) if wanted else total
        if size < total or "image" in rows:
            rows = take(rows, self._rng.permutation(total)[:size])
        shape = rows["vector"].shape[:-1]
        noises = [
            model.distribution.draw_noise(self._rng, int(np.prod(shape))).reshape(*shape, -1) for model in self._models
        ]
        noises[0] = rows.pop("noise", noises[0])  # with the weights that played, it gives the played actions again
        return {**rows, **{f"noise_{index}": noise for index, noise in enumerate(noises)}}
