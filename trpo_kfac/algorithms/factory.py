"""Makes the algorithm that a config names."""

import numpy as np

from trpo_kfac.algorithms.base import Algorithm
from trpo_kfac.algorithms.objective import Objective
from trpo_kfac.config.algorithms import ALGORITHMS
from trpo_kfac.config.imports import import_object
from trpo_kfac.config.schema import Config
from trpo_kfac.messages.errors import InputError, one_line


def make_algorithm(config: Config, objective: Objective, rng: np.random.Generator) -> Algorithm:
    kind = import_object(ALGORITHMS[config.algo].code if config.algo in ALGORITHMS else config.algo)
    if not (isinstance(kind, type) and issubclass(kind, Algorithm)):
        raise InputError(f"algo={config.algo} must name a subclass of trpo_kfac.algorithms.Algorithm.")
    try:
        return kind(config, objective, rng, **config.algo_kwargs)  # type: ignore[call-arg]
    except TypeError as error:
        raise InputError(f"algo={config.algo} could not be made: {one_line(error)}. Check algo_kwargs.") from error
