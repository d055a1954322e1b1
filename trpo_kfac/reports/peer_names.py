"""Which of other trainers' runs are seeds of one method. Their folders' names are all that there is to go by."""

import re
from typing import Dict, List, NamedTuple, Optional, Sequence, Set, Tuple

_SEED = re.compile(r"(^|[-_. ,]+)(seed|run|trial|rep|s)[-_= ]?\d+(?=$|[-_ ,]|\.\D)|seed[-_= ]?\d+$", re.IGNORECASE)
_LAST_NUMBER = re.compile(r"(?:(.*?)[-_ ])?(\d+)")
_ALGORITHM = re.compile(r"((.*[-_. ])?(a2c|acer|acktr|ddpg|dqn|ppo[12]?|sac|td3|tqc|trpo))?", re.IGNORECASE)
_SAYS_NOTHING = ("", "log", "logs", "monitor", "monitors", "train")

Parts = Tuple[str, ...]


class Naming(NamedTuple):
    method: str
    doubt: Optional[str]


def name_methods(paths: Sequence[Sequence[str]], tasks: Sequence[str]) -> List[Naming]:
    """For each run, given the parts of its whole path and its env's id.

    Runs on one task get one name only if their paths are equal but for the env's id and the seed.
    """
    plain = [_without_env_and_seed(parts, task) for parts, task in zip(paths, tasks)]
    siblings: Dict[Tuple[str, Parts], List[int]] = {}
    for task, parts in zip(tasks, plain):
        stem, number = _split_number(parts)
        if number is not None:
            siblings.setdefault((task, stem), []).append(number)
    methods, doubts = [], []
    for task, parts in zip(tasks, plain):
        stem, number = _split_number(parts)
        numbers = siblings.get((task, stem), []) if number is not None else []
        are_seeds = bool(numbers) and _ALGORITHM.fullmatch(stem[-1]) and max(numbers) - min(numbers) < len(numbers)
        methods.append(tuple(part for part in (stem if are_seeds else parts) if part))
        doubt = f"its {number} may be a seed or a setting, so it counts as a method apart. Name a seed seed_{number}"
        doubts.append(doubt if len(set(numbers)) > 1 and not are_seeds else None)
    rivals = [{other for other, its_task in zip(methods, tasks) if its_task == task} for task in tasks]
    return [
        Naming(shortest_ending(own, others) or "peer", doubt) for own, others, doubt in zip(methods, rivals, doubts)
    ]


def shortest_ending(parts: Parts, rivals: Set[Parts]) -> str:
    """The fewest last parts that tell this path from its rivals."""
    others = [rival for rival in rivals if rival != parts]
    count = 1
    while count < len(parts) and any(rival[-count:] == parts[-count:] for rival in others):
        count += 1
    return "/".join(parts[-count:])


def _without_env_and_seed(parts: Sequence[str], env_id: str) -> Parts:
    names = (_SEED.sub("", part.replace(env_id, "") if env_id else part).strip("-_. ,/") for part in parts)
    return tuple(name for name in names if name.lower() not in _SAYS_NOTHING)


def _split_number(parts: Parts) -> Tuple[Parts, Optional[int]]:
    """ppo_2 and ppo/2 end in a bare number. It is a seed if it follows an algorithm's name or stands alone, and the
    numbers of such runs leave no gap. lr0.001 and ppo2 end in none."""
    match = _LAST_NUMBER.fullmatch(parts[-1]) if parts else None
    return ((*parts[:-1], match[1] or ""), int(match[2])) if match else (parts, None)
