"""What a second core gives KNAC on HalfCheetah-v4. One core and two take turns, so both meet the same outside load."""

import os
import statistics

from timing import alone, rows_until, steps_per_second

UNTIMED_ITERATIONS = 20  # learning begins after 8, and the first rounds refresh their eigenbases more often
TIMED_ITERATIONS = {"steps=1e5": 15, "steps=1e6": 50}  # a shorter run learns more in each
REPEATS = 3


def rate(steps: str, cores: int) -> float:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    iterations = UNTIMED_ITERATIONS + TIMED_ITERATIONS[steps]
    rows = rows_until("HalfCheetah-v4", ["algo=knac", steps, "eval.final=false"], lambda rows: len(rows) == iterations)
    return steps_per_second(rows[UNTIMED_ITERATIONS - 1], rows[-1])


def main() -> None:
    for steps in TIMED_ITERATIONS:
        pairs = [(alone(rate, steps, 1), alone(rate, steps, 2)) for _ in range(REPEATS)]
        one, two = map(statistics.median, zip(*pairs))
        ratios = ", ".join(f"{with_two / with_one:.2f}" for with_one, with_two in pairs)
        print(f"{steps}: {one:,.0f} steps/s on one core and {two:,.0f} on two. Ratios: {ratios}", flush=True)


if __name__ == "__main__":
    main()
