"""ACKTR's speed and memory on HalfCheetah-v4 with ten times the envs and the batch, and with wide networks."""

from typing import List, Tuple

from timing import alone, peak_megabytes, rows_until, steps_per_second

SECONDS = 8.0
WIDE = ["policy.hidden=[1024,1024]", "critic.hidden=[1024,1024]"]
CASES = {
    "16 envs x 128 steps, 128 wide": [],
    "160 envs x 13 steps": ["env.num_envs=160", "rollout.steps=13"],
    "16 envs x 1,280 steps": ["rollout.steps=1280"],
    "160 envs x 128 steps": ["env.num_envs=160"],
    "1,024 wide": WIDE,
}


def measure(overrides: List[str], config: str = "mujoco/acktr") -> Tuple[float, float]:
    """Steps a second after the first iteration, and the peak memory of this process in MB."""
    rows = rows_until(config, overrides, lambda rows: rows[-1]["elapsed"] - rows[0]["elapsed"] > SECONDS)
    return steps_per_second(rows[0], rows[-1]), peak_megabytes()


def main() -> None:
    print("ACKTR on HalfCheetah-v4")
    for name, overrides in CASES.items():
        rate, megabytes = alone(measure, overrides)
        print(f"  {name:30} {rate:7,.0f} steps/s {megabytes:6,.0f} MB", flush=True)
    rate, megabytes = alone(measure, WIDE, "mujoco/a2c")
    print(f"  {'A2C, 1,024 wide':30} {rate:7,.0f} steps/s {megabytes:6,.0f} MB")


if __name__ == "__main__":
    main()
