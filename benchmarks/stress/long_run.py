"""Memory and time per iteration at the end of a 10M-step run, against those at 1M steps."""

import argparse
import tempfile
import time
from typing import List, Tuple

import numpy as np
import psutil

import trpo_kfac

WINDOW = 200  # iterations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    overrides = ["env.id=Reacher-v4", "steps=1e7", *parser.parse_args().overrides]
    process = psutil.Process()
    readings: List[Tuple[float, ...]] = []

    def read(iteration: trpo_kfac.Iteration) -> None:
        readings.append(
            (iteration.metrics["timesteps"], time.perf_counter(), time.process_time(), process.memory_info().rss)
        )

    with tempfile.TemporaryDirectory() as folder:
        trpo_kfac.train("mujoco/acktr", overrides, folder, callbacks=[read], progress=False)
    steps, wall, processor, memory = np.array(readings).T
    ends = (int(np.searchsorted(steps, steps[-1] / 10)), len(steps) - 1)
    print(f"Medians of {WINDOW} iterations, up to {steps[ends[0]]:,.0f} and up to {steps[ends[1]]:,.0f} steps")
    series = {"wall ms": 1e3 * np.diff(wall), "CPU ms": 1e3 * np.diff(processor), "memory MB": memory[1:] / 2**20}
    for name, values in series.items():
        early, late = (np.median(values[max(0, end - WINDOW) : end]) for end in ends)
        print(f"  {name:10}{early:8.1f}{late:8.1f}{late / early - 1:+8.1%}")


if __name__ == "__main__":
    main()
