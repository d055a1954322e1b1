"""What the agents of a game see: their one pair of spaces, and their turns as the arrays that networks read."""

import dataclasses
import types
from typing import Any, List, Sequence, Tuple

from trpo_kfac.config import EnvConfig
from trpo_kfac.envs.multi_agent.games import Turn
from trpo_kfac.envs.spaces import ObservationCodec, Observations, Space, Spaces
from trpo_kfac.envs.spaces.masks import EnvMasks, mask_in
from trpo_kfac.messages import InputError

AGENT = "agent"


class Sight:
    def __init__(self, env: Any, config: EnvConfig, rows: int) -> None:
        agents, self._config = list(env.possible_agents), config
        own = [
            types.SimpleNamespace(observation_space=env.observation_space(each), action_space=env.action_space(each))
            for each in agents
        ]
        first, *rest = (Spaces.of(each, config.image) for each in own)
        for agent, spaces in zip(agents[1:], rest):
            for role in ("observation", "action"):
                if not getattr(first, role).fits(getattr(spaces, role)):
                    raise InputError(
                        f"All agents of {config.id} share one policy, but the {role} space of {agents[0]} is "
                        f"{getattr(first, role)}, and that of {agent} is {getattr(spaces, role)}. Give them the same, "
                        "as SuperSuit's pad_observations and pad_action_space do, and set env.agent_index=true."
                    )
        self.raw_space, self._is_dict = own[0].observation_space, first.observation.kind == "Dict"
        observation = self._with_index(first.observation, len(agents)) if config.agent_index else first.observation
        self.spaces = dataclasses.replace(first, observation=observation, agents=tuple(map(str, agents)))
        self.codec, self._masks = ObservationCodec(observation), EnvMasks(rows, first.action)

    def last(self, turns: Sequence[Tuple[int, Turn]]) -> Observations:
        """From pairs of a seat and its turn, without masks."""
        return self.codec.encode_each([self.codec.copy_parts(self._shown(*each)) for each in turns])

    def __call__(self, turns: Sequence[Tuple[int, Turn]]) -> Observations:
        masks = self._masks
        for index, (_, turn) in enumerate(turns) if self._config.action_mask == "auto" else ():
            if turn.terminated or turn.truncated:
                masks.latest[index] = True
            else:
                masks.put(index, mask_in(turn.info, turn.observation))
        return {**self.last(turns), **({"mask": masks.latest[: len(turns)].copy()} if masks.were_given else {})}

    def _shown(self, seat: int, turn: Turn) -> Any:
        if not self._config.agent_index:
            return turn.observation
        return {**turn.observation, AGENT: seat} if self._is_dict else {"observation": turn.observation, AGENT: seat}

    def _with_index(self, space: Space, count: int) -> Space:
        parts: List[Tuple[Any, Space]] = list(space.parts) if self._is_dict else [("observation", space)]
        if AGENT in dict(parts):
            raise InputError(f"The observation has a key '{AGENT}' already. Leave out env.agent_index.")
        raw = self.raw_space.spaces if self._is_dict else {"observation": self.raw_space}
        self.raw_space = types.SimpleNamespace(spaces={**raw, AGENT: None})
        parts.append((AGENT, Space("Discrete", (), "int64", categories=(count,), start=(0,))))
        return Space("Dict", parts=tuple(sorted(parts, key=lambda part: str(part[0]))))
