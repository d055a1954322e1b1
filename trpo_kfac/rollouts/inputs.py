"""What the networks get at each step: the normalised observation, and what is remembered of the episode."""

from typing import Dict

import numpy as np

from trpo_kfac.config.schema import InputsConfig
from trpo_kfac.envs.spaces.actions import ActionCodec
from trpo_kfac.envs.spaces.observations import ObservationCodec
from trpo_kfac.envs.spaces.space import Spaces

# "vector" [B, input_width]: the observation, the past ones from the newest back, and the previous action.
# "step" [B], the index within the episode. If there are any: "image" [B, H, W, C], "mask" [B, logits], cells' states.
Inputs = Dict[str, np.ndarray]


def input_width(config: InputsConfig, spaces: Spaces) -> int:
    observations = ObservationCodec(spaces.observation).width * (1 + config.past_observations)
    return observations + ActionCodec(spaces.action).feature_width * config.previous_action
