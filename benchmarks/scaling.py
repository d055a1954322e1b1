"""How ACKTR's speed and memory on HalfCheetah-v4 change with ten times the envs, the batch and the networks' width."""

from typing import List, Tuple

from timing import alone, peak_megabytes, rows_until, steps_per_second

SECONDS = 8.0
CASES = {
    "16 envs x 128 steps, 128 wide": [],
    "160 envs x 13 steps": ["env.num_envs=160", "rollout.steps=13"],
    "16 envs x 1,280 steps": ["rollout.steps=1280"],
    "160 envs x 128 steps": ["env.num_envs=160"],
    "1,280 wide": ["policy.hidden=[1280,1280]", "critic.hidden=[1280,1280]"],
}


def measure(overrides: List[str]) -> Tuple[float, float]:
    """Steps a second after the first iteration, and the peak memory of this process in MB."""
    rows = rows_until("mujoco/acktr", overrides, lambda rows: rows[-1]["elapsed"] - rows[0]["elapsed"] > SECONDS)
    return steps_per_second(rows[0], rows[-1]), peak_megabytes()


def main() -> None:
    print("ACKTR on HalfCheetah-v4")
    for name, overrides in CASES.items():
        rate, megabytes = alone(measure, overrides)
        print(f"  {name:30} {rate:7,.0f} steps/s {megabytes:6,.0f} MB", flush=True)


if __name__ == "__main__":
    main()
