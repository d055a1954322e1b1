"""K-FAC as the learners use it: a network's factors, and its steps."""

from typing import Any, Dict, Optional, Sequence, Union

import numpy as np

from trpo_kfac.config import import_object
from trpo_kfac.config.schema import Config, CriticKfacConfig, KfacConfig
from trpo_kfac.kfac.preconditioner import KfacSettings, Preconditioner
from trpo_kfac.kfac.step_rule import Proposal, StepRule
from trpo_kfac.nets.building import Models
from trpo_kfac.nets.model import Model, Rows, take


class Curvature:
    """Keeps the factors up to date. Its models have the same parameters: a policy may have a critic on its torso."""

    def __init__(
        self,
        models: Sequence[Model],
        own: Union[KfacConfig, CriticKfacConfig],
        config: Config,
        rng: np.random.Generator,
    ) -> None:
        self._models, self._own, self._rng = models, own, rng
        first = models[0]
        kfac = config.kfac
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
            users_block=None if kfac.block == "kronecker" else import_object(kfac.block),
        )
        self.preconditioner = Preconditioner(first.runtime, first.parameters, outputs, inputs, settings)
        self._wanted = list(first.inputs)
        self._steps = 0

    def observe(self, rows: Rows) -> bool:
        """Call before each step. False if the factors were due, and these rows gave some that are not finite."""
        if self._steps % self._own.update_every == 0 and not self.preconditioner.update(self._feed(rows)):
            return False
        self._steps += 1
        return True

    def take_columns(self) -> Dict[str, Any]:
        return dict(zip(("factor_condition", "inversion_failures"), self.preconditioner.take_report()))

    def state(self) -> Dict[str, Any]:
        return {"steps": self._steps, **self.preconditioner.state()}

    def load_state(self, state: Dict[str, Any]) -> None:
        self._steps = state["steps"]
        self.preconditioner.load_state(state)

    def _feed(self, rows: Rows) -> Rows:
        """A part of the inputs, and noise for targets. Images are always shuffled: convolutions use the first few."""
        rows = {name: rows[name] for name in self._wanted}
        total, wanted = len(rows["vector"]), self._own.samples
        size = min(total, self._models[0].entries_for(wanted)) if wanted else total
        if size < total or "image" in rows:
            rows = take(rows, self._rng.permutation(total)[:size])
        shape = rows["vector"].shape[:-1]
        for index, model in enumerate(self._models):
            rows[f"noise_{index}"] = model.distribution.draw_noise(self._rng, int(np.prod(shape))).reshape(*shape, -1)
        return rows


class PolicyCurvature(Curvature):
    def __init__(self, models: Models, config: Config, rng: np.random.Generator) -> None:
        shared = [models.critic] if config.critic.shared else []
        super().__init__([models.policy, *shared], config.kfac, config, rng)


class KfacStepper:
    """K-FAC's steps on one network: update the factors, scale the natural gradient to a KL, and move the weights."""

    def __init__(self, curvature: Curvature, **rule: Any) -> None:
        """`rule` has the keywords of `StepRule`."""
        self.curvature, self.rule = curvature, StepRule(curvature.preconditioner, **rule)

    def step(
        self, gradient: np.ndarray, rows: Optional[Rows], max_step_size: float, kl_target: float
    ) -> Optional[Proposal]:
        """With no `rows`, the factors stay as they are. None, with no weight changed, if a number is not finite."""
        if rows is not None and not self.curvature.observe(rows):
            return None
        return self.rule.step(gradient, max_step_size, kl_target)

    def state(self) -> Dict[str, Any]:
        return {**self.rule.state(), "kfac": self.curvature.state()}

    def load_state(self, state: Dict[str, Any]) -> None:
        self.rule.load_state(state)
        self.curvature.load_state(state["kfac"])
