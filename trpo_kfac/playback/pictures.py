"""Observations as pictures for people."""

import numpy as np

from trpo_kfac.envs.spaces.space import Space


def observation_picture(image: np.ndarray, space: Space) -> np.ndarray:
    """An encoded image [H, W, C] as uint8 [H, W * tiles, 3]. Each frame of a stack is a tile, oldest on the left.

    A frame is in colour if it has three channels. Otherwise each channel is a grey tile.
    """
    tiles, start = [], 0
    for _, leaf in space.leaves():
        if leaf.layout:
            sizes = dict(zip(leaf.layout, leaf.shape))
            end, depth = start + sizes.get("S", 1) * sizes.get("C", 1), 3 if sizes.get("C") == 3 else 1
            tiles += [image[..., first : first + depth] * (255 / leaf.white) for first in range(start, end, depth)]
            start = end
    coloured = [np.broadcast_to(tile, (*tile.shape[:2], 3)) for tile in tiles]
    return np.rint(np.concatenate(coloured, axis=1)).clip(0, 255).astype(np.uint8)


def newest_frame(image: np.ndarray, space: Space) -> np.ndarray:
    """The last tile of that picture."""
    return observation_picture(image, space)[:, -image.shape[1] :]
