"""The result of `check`, as the command prints it."""

from typing import Any, Iterator, Mapping, Tuple

from trpo_kfac.messages import short_score


def as_text(result: Mapping[str, Any]) -> str:
    count = len(result["problems"])
    verdict = {0: "no problem found", 1: "1 problem"}.get(count, f"{count} problems")
    return "\n".join(
        [f"{result['env_id']}: {verdict}", *(f"  {label + ':':<9}{text}" for label, text in _lines(result))]
    )


def _lines(result: Mapping[str, Any]) -> Iterator[Tuple[str, str]]:
    if result["observation_space"]:
        yield "Sees", result["observation_space"]
        yield "Acts", result["action_space"]
    if result["random_return"] is not None:
        yield "Random", _score(result)
    if result["step_seconds"] is not None:
        yield "Step", f"{1000 * result['step_seconds']:.4g} ms for one env"
    yield from (("Problem", sentence) for sentence in result["problems"])
    yield from (("Note", sentence) for sentence in result["notes"])
    yield "Train", f"after mending the env, {result['command']}" if result["problems"] else result["command"]


def _score(result: Mapping[str, Any]) -> str:
    interval = result["random_return_interval"]
    spread = f" (95 % interval {short_score(interval[0])} to {short_score(interval[1])})" if interval else ""
    cost = f" at a cost of {result['random_cost']:.4g}" if "random_cost" in result else ""
    episodes = "1 episode" if result["episodes"] == 1 else f"{result['episodes']:,} episodes"
    length = f"{result['random_length']:,.0f} steps"
    return f"scores {short_score(result['random_return'])}{spread}{cost}, over {episodes} of {length}"
