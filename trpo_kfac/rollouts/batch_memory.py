"""Refuses a batch that would not fit into RAM, before it is collected."""

import numpy as np

from trpo_kfac.config import Config
from trpo_kfac.envs.spaces import ObservationCodec, Spaces
from trpo_kfac.messages import InputError
from trpo_kfac.rollouts.trajectory import input_width
from trpo_kfac.system.ram import room

BYTES_PER_INPUT = 32  # raw and normalised, for this batch and the next, and in float64 for the moments
BYTES_PER_ACTIVATION = 16  # before and after the non-linearity, and the gradients of both
IMAGE_COPIES = 3  # this batch, the next one, and shuffled
BYTES_PER_CHOICE = 4  # copies of its place in the mask
BYTES_PER_ROW = 160  # rewards, ends, values and advantages


def bytes_per_sample(config: Config, spaces: Spaces, activations: int) -> int:
    """`activations` is the number of hidden units for one sample."""
    inputs = input_width(config.inputs, spaces) + spaces.action.size
    row = BYTES_PER_ROW + BYTES_PER_INPUT * inputs + BYTES_PER_CHOICE * sum(spaces.action.categories)
    image = ObservationCodec(spaces.observation).image
    if image:  # its activations exist for one chunk at a time
        return row + IMAGE_COPIES * int(np.prod(image.shape)) * np.dtype(image.dtype).itemsize
    return row + BYTES_PER_ACTIVATION * activations


def require_batch_memory(config: Config, spaces: Spaces, activations: int = 0) -> None:
    gigabytes = config.batch_size * bytes_per_sample(config, spaces, activations) / 2**30
    if gigabytes > config.limits.batch_gb:
        raise InputError(
            f"A batch of {config.env.num_envs:,} envs x {config.rollout.steps:,} steps needs {gigabytes:,.1f} GB, "
            f"over the limit of {config.limits.batch_gb:g} GB. "
            "Lower rollout.steps or env.num_envs, or raise limits.batch_gb."
        )
    if gigabytes > max(room().gigabytes, 0.1):
        raise InputError(
            f"A batch needs {gigabytes:,.1f} GB, more than {room().text}. Lower rollout.steps or env.num_envs."
        )
