"""Refuses a batch or a replay pool that would not fit, before it is collected."""

import os

import numpy as np

from trpo_kfac.config.schema import Config
from trpo_kfac.envs.actions import ActionCodec
from trpo_kfac.envs.observations import ObservationCodec
from trpo_kfac.envs.spaces import Spaces
from trpo_kfac.messages.errors import InputError
from trpo_kfac.rollouts import replay
from trpo_kfac.rollouts.inputs import input_width

BYTES_PER_INPUT = 32  # raw and normalised, for this batch and the next, and in float64 for the moments
BYTES_PER_ACTIVATION = 16  # before and after the non-linearity, and the gradients of both
IMAGE_COPIES = 3  # this batch, the next one, and shuffled
BYTES_PER_ROW = 160  # rewards, ends, values and advantages


def require_batch_memory(config: Config, spaces: Spaces, activations: int = 0) -> None:
    """`activations` is the number of hidden units for one row, if known yet."""
    inputs = input_width(config.inputs, spaces) + ActionCodec(spaces.action).feature_width
    row = BYTES_PER_ROW + BYTES_PER_INPUT * inputs
    image = ObservationCodec(spaces.observation).image
    if image:  # its activations exist for one chunk at a time
        row += IMAGE_COPIES * int(np.prod(image.shape)) * np.dtype(image.dtype).itemsize
    else:
        row += BYTES_PER_ACTIVATION * activations
    gigabytes = config.batch_size * row / 2**30
    if gigabytes > config.limits.batch_gb:
        raise InputError(
            f"A batch of {config.env.num_envs:,} envs x {config.rollout.steps:,} steps needs {gigabytes:,.1f} GB, "
            f"over the limit of {config.limits.batch_gb:g} GB. "
            "Lower rollout.steps or env.num_envs, or raise limits.batch_gb."
        )
    if config.replays and config.sac.batch_size * 2 * row / 2**30 > config.limits.batch_gb:
        raise InputError(
            f"An update from {config.sac.batch_size:,} steps needs more than {config.limits.batch_gb:g} GB. "
            "Lower sac.batch_size, or raise limits.batch_gb."
        )


def require_replay_memory(config: Config, spaces: Spaces) -> None:
    """The pool's pages are touched only as it fills, so without this a run would die late."""
    step = sum(np.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in replay.layout(config, spaces).values())
    gigabytes = replay.capacity(config) * float(step) / 2**30
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    limit = min(config.limits.replay_gb, installed)
    if gigabytes > limit:
        bound = f"this machine's {installed:,.1f} GB" if limit == installed else f"limits.replay_gb={limit:g}"
        raise InputError(
            f"A replay pool of {replay.capacity(config):,} steps needs {gigabytes:,.1f} GB, more than {bound}. "
            f"Lower replay.size to {int(limit * 2**30 / step)} or less{', or raise that limit' * (limit < installed)}."
        )
