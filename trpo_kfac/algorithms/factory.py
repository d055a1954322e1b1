"""Finds the algorithm that a config names."""

from typing import Any, Dict

import numpy as np

from trpo_kfac.algorithms.a2c import A2c
from trpo_kfac.algorithms.acktr import Acktr
from trpo_kfac.algorithms.base import Algorithm
from trpo_kfac.algorithms.objective import Objective
from trpo_kfac.algorithms.ppo import Ppo
from trpo_kfac.algorithms.trpo import Trpo
from trpo_kfac.config.imports import import_object
from trpo_kfac.config.schema import Config
from trpo_kfac.messages.errors import InputError, one_line

_SHIPPED: Dict[str, Any] = {"acktr": Acktr, "trpo": Trpo, "a2c": A2c, "ppo": Ppo}


def make_algorithm(config: Config, objective: Objective, rng: np.random.Generator) -> Algorithm:
    if config.algo in _SHIPPED:
        return _SHIPPED[config.algo](config, objective, rng)
    own = import_object(config.algo)
    if not (isinstance(own, type) and issubclass(own, Algorithm)):
        raise InputError(f"algo={config.algo} must name a subclass of trpo_kfac.algorithms.Algorithm.")
    try:
        return own(config, objective, rng, **config.algo_kwargs)  # type: ignore[call-arg]
    except TypeError as error:
        raise InputError(f"algo={config.algo} could not be made: {one_line(error)}. Check algo_kwargs.") from error
