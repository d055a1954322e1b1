"""Spaces as plain records, so that a checkpoint describes its env without gym."""

import dataclasses
import functools
import operator
from typing import Any, Dict, Iterator, List, Optional, Tuple, Union

import numpy as np

from trpo_kfac.config.schema import ImageConfig
from trpo_kfac.envs.spaces.images import find_layout, frame_count, is_picture, standard_shape
from trpo_kfac.messages import InputError, brief

Path = Tuple[Union[str, int], ...]
KINDS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Tuple", "Dict")
SKILL = "skill"
_WHOLE = "observation"  # beside a skill, the key of an observation that has no parts. An env's Tuple has no such key.
_STORED_IF_SET = ("labels", "is_from_data", "is_skill")


@dataclasses.dataclass(frozen=True)
class Space:
    """A Dict or Tuple of actions has a flat shape, and the bounds and categories of its leaves end to end."""

    kind: str
    shape: Tuple[int, ...] = ()
    dtype: str = "float32"
    low: Tuple[float, ...] = ()  # flat, and only for Box actions
    high: Tuple[float, ...] = ()
    categories: Tuple[int, ...] = ()  # flat, for Discrete and MultiDiscrete
    start: Tuple[int, ...] = ()
    parts: Tuple[Tuple[Union[str, int], "Space"], ...] = ()  # Tuple: by position; Dict: by sorted key
    layout: str = ""  # for a Box that is an image: its axes, such as "HWC"
    white: float = 1.0  # and the value that the network sees as 1
    labels: Tuple[Any, ...] = ()  # for a Discrete from a table: the word or number of each category, sorted
    is_from_data: bool = False  # for an action: it spans only what a log has shown
    is_skill: bool = False  # for the Discrete that `with_skill` adds

    @property
    def size(self) -> int:
        return functools.reduce(operator.mul, self.shape, 1)

    @property
    def columns(self) -> int:
        """How many columns of the observation vector this leaf takes. An image takes none."""
        return 0 if self.layout else sum(self.categories) or self.size

    @property
    def category_offsets(self) -> np.ndarray:
        """The index at which each categorical part starts, among the logits or the one-hot columns."""
        return np.cumsum((0, *self.categories[:-1]))

    @property
    def groups(self) -> List["Space"]:
        """An action's columns by kind: those of its Boxes, then its categories, and then its bits."""
        if not self.parts:
            return [self]
        groups = [
            Space("Box", (len(self.low),), "float64", self.low, self.high),
            Space("MultiDiscrete", (len(self.categories),), "int64", categories=self.categories, start=self.start),
            Space("MultiBinary", (self.size - len(self.low) - len(self.categories),), "int8"),
        ]
        return [group for group in groups if group.size]

    @property
    def is_continuous(self) -> bool:
        """For an action: whether it has only Boxes."""
        return len(self.low) == self.size

    @property
    def has_one_value(self) -> bool:
        """As Discrete(1), the observation of a task with no state."""
        return all(set(leaf.categories) == {1} for _, leaf in self.leaves())

    @property
    def frames(self) -> int:
        """How many frames an image stacks; 0 for anything else."""
        return frame_count(self.shape, self.layout) if self.layout else 0

    @property
    def skills(self) -> int:
        """For an observation: how many skills its last part chooses between; 0 if that is the env's own."""
        return self.parts[-1][1].columns if self.parts and self.parts[-1][1].is_skill else 0

    def with_skill(self, count: int) -> "Space":
        """The observation with the skill as its last part, so that the skill's one-hot ends the vector."""
        whole = self if self.parts else Space("Tuple", parts=((_WHOLE, self),))
        skill = Space("Discrete", (), "int64", categories=(count,), start=(0,), is_skill=True)
        return dataclasses.replace(whole, parts=(*whole.parts, (SKILL, skill)))

    @property
    def without_skill(self) -> "Space":
        """The observation as the env gives it."""
        if not self.skills:
            return self
        key, first = self.parts[0]
        return first if (self.kind, key) == ("Tuple", _WHOLE) else dataclasses.replace(self, parts=self.parts[:-1])

    def labelled(self, indices: np.ndarray) -> np.ndarray:
        """A leaf's values as the user knows them."""
        return np.array(self.labels)[indices] if self.labels else indices

    def unlabelled(self, values: Any) -> Any:
        """The reverse of `labelled`."""
        if not self.labels:
            return values
        places = {label: index for index, label in enumerate(self.labels)}
        try:
            return np.array([places[value] for value in np.ravel(values).tolist()]).reshape(np.shape(values))
        except KeyError as error:
            raise InputError(f"{brief(error.args[0])} was not in the data. Give one of {list(self.labels)}.") from None

    def leaves(self, path: Path = ()) -> Iterator[Tuple[Path, "Space"]]:
        if self.kind not in ("Tuple", "Dict"):
            yield path, self
        for key, part in self.parts:
            yield from part.leaves((*path, key))

    def fits(self, other: "Space", same_bounds: bool = True) -> bool:
        """Whether a policy for one serves the other. Dtypes and the order of an image's axes don't matter."""
        return (
            self._signature() == other._signature()
            and (not same_bounds or np.allclose(self.low + self.high, other.low + other.high))
            and all(mine.fits(theirs, same_bounds) for (_, mine), (_, theirs) in zip(self.parts, other.parts))
        )

    def lies_within(self, other: "Space") -> bool:
        """For an action: whether its bounds are inside the other's, up to float32's rounding."""
        return np.allclose(np.clip([self.low, self.high], other.low, other.high), [self.low, self.high])

    def _signature(self) -> Tuple[Any, ...]:
        shape = (standard_shape(self.shape, self.layout), self.white) if self.layout else self.shape
        return self.kind, shape, self.categories, self.start, self.labels, [key for key, _ in self.parts]

    def __str__(self) -> str:
        if self.parts:
            return f"{self.kind}({', '.join(f'{key}: {part}' for key, part in self.parts)})"
        bounds = f" in [{min(self.low):g}, {max(self.high):g}]" if self.low else ""
        start = f" starting at {list(self.start)}" if any(self.start) else ""
        image = f" as a {self.layout} image up to {self.white:g}" if self.layout else ""
        return f"{self.kind}{list(self.labels or self.categories or self.shape)}{bounds}{start}{image}"

    def to_json(self) -> Dict[str, Any]:
        """Bounds are written as text, because JSON has no infinity."""
        bounds = {"low": list(map(repr, self.low)), "high": list(map(repr, self.high))}
        fields = {name: value for name, value in vars(self).items() if value or name not in _STORED_IF_SET}
        return {**fields, **bounds, "parts": [[key, part.to_json()] for key, part in self.parts]}

    @classmethod
    def from_json(cls, data: Dict[str, Any]) -> "Space":
        return cls(
            data["kind"],
            tuple(data["shape"]),
            data["dtype"],
            tuple(map(float, data["low"])),
            tuple(map(float, data["high"])),
            tuple(data["categories"]),
            tuple(data["start"]),
            tuple((key, cls.from_json(part)) for key, part in data["parts"]),
            data["layout"],
            data["white"],
            tuple(data.get("labels", ())),
            data.get("is_from_data", False),
            data.get("is_skill", False),
        )


@dataclasses.dataclass(frozen=True)
class Spaces:
    observation: Space
    action: Space
    # What only an open env knows. Checkpoints don't hold it.
    agents: Tuple[str, ...] = dataclasses.field(default=(), compare=False)  # of a PettingZoo env
    copies: int = dataclasses.field(default=0, compare=False)  # of an env that is a batch already
    has_goals: bool = dataclasses.field(default=False, compare=False)  # and a `compute_reward` for them
    background_changes: bool = dataclasses.field(default=False, compare=False)  # between episodes, in its images
    # [2, size]: the lowest and the highest values that each Box or MultiBinary declares, by its path
    observation_bounds: Dict[Path, np.ndarray] = dataclasses.field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of(cls, env: Any, image: Optional[ImageConfig] = None) -> "Spaces":
        """From any gym, gymnasium or envpool env."""
        observation = _describe(env.observation_space, "observation", image or ImageConfig())
        action = action_space_of(env)
        for role, space in (("observation", observation), ("action", action)):
            if not sum(leaf.size for _, leaf in space.leaves()):
                raise InputError(f"The env's {role} space, {space}, is empty. Give it at least one element.")
        return cls(observation, action, observation_bounds=_declared_bounds(env.observation_space, observation))

    @property
    def without_skill(self) -> "Spaces":
        return dataclasses.replace(self, observation=self.observation.without_skill)

    def require_fit(self, other: "Spaces", env_id: str, same_bounds: bool = True) -> None:
        """Refuse an env with the `other` spaces for a policy that was made for these.

        A policy with the bounds of a log can act within wider ones.
        """
        remedy = f", or fit the policy again with env.id={env_id}" if self.action.is_from_data else ""
        for role in ("observation", "action"):
            mine, theirs = getattr(self, role), getattr(other, role)
            can_play = mine.is_from_data and mine.fits(theirs, False) and mine.lies_within(theirs)
            if not (can_play or mine.fits(theirs, same_bounds)):
                raise InputError(
                    f"The policy was made for the {role} space {mine}, and {env_id} has {theirs}. "
                    f"Choose an env with the same spaces{remedy}."
                )

    def to_json(self) -> Dict[str, Any]:
        return {"observation": self.observation.to_json(), "action": self.action.to_json()}

    @classmethod
    def from_json(cls, data: Dict[str, Any]) -> "Spaces":
        return cls(Space.from_json(data["observation"]), Space.from_json(data["action"]))


def _declared_bounds(declared: Any, space: Space) -> Dict[Path, np.ndarray]:
    bounds = {}
    for path, leaf in space.leaves():
        part = functools.reduce(lambda outer, key: outer.spaces[key], path, declared)
        if leaf.kind in ("Box", "MultiBinary"):
            ends = (part.low, part.high) if leaf.kind == "Box" else (0, 1)
            bounds[path] = np.array([np.broadcast_to(np.ravel(end), leaf.size) for end in ends], float)
    return bounds


def action_space_of(env: Any) -> Space:
    return with_flat_fields(_describe(env.action_space, "action", ImageConfig(layout="flat")))


def with_flat_fields(space: Space) -> Space:
    """An action's space, with the shape, bounds and categories that follow from any parts."""
    if not space.parts:
        return space
    leaves = [leaf for _, leaf in space.leaves()]
    fields: Dict[str, Any] = {
        name: sum((getattr(leaf, name) for leaf in leaves), ()) for name in ("low", "high", "categories", "start")
    }
    return dataclasses.replace(space, shape=(sum(leaf.size for leaf in leaves),), dtype="float64", **fields)


def _describe(space: Any, role: str, image: ImageConfig) -> Space:
    """Convert a gym space. `role` is "observation" or "action"."""
    kind = next((base.__name__ for base in type(space).__mro__ if base.__name__ in KINDS), None)
    if kind is None or (kind not in ("Tuple", "Dict") and not hasattr(space, "dtype")):
        raise InputError(
            f"The env's {role} space uses {type(space).__name__}, which is not supported. "
            f"Convert it with a wrapper (env.wrappers) to one of: {', '.join(KINDS)}."
        )
    if kind in ("Tuple", "Dict"):
        keys = sorted(space.spaces, key=str) if kind == "Dict" else range(len(space.spaces))
        return Space(kind, parts=tuple((key, _describe(space.spaces[key], role, image)) for key in keys))
    described = Space(kind, tuple(map(int, space.shape)), np.dtype(space.dtype).name)
    if kind in ("Discrete", "MultiDiscrete"):
        categories = np.ravel(space.n if kind == "Discrete" else space.nvec)
        start = np.broadcast_to(np.ravel(getattr(space, "start", 0)), categories.shape)
        return dataclasses.replace(described, categories=tuple(categories.tolist()), start=tuple(start.tolist()))
    if kind == "Box" and role == "action":
        low, high = (tuple(np.ravel(bound).astype(float).tolist()) for bound in (space.low, space.high))
        return dataclasses.replace(described, low=low, high=high)
    layout = find_layout(described.shape, image.layout) if kind == "Box" else ""
    if layout and (image.layout != "auto" or is_picture(space, layout)):
        highest = float(np.max(space.high))
        white = highest if 1 < highest < 2**16 else 1.0
        return dataclasses.replace(described, layout=layout, white=white)
    return described
