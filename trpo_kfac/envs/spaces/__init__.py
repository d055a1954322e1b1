"""Observation and action spaces, and the arrays that networks make of them."""

from trpo_kfac.envs.spaces.actions import ActionCodec
from trpo_kfac.envs.spaces.observations import ObservationCodec, Observations
from trpo_kfac.envs.spaces.space import Space, Spaces
