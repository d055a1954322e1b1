"""From the command to the end of the first update, against a bare import of TensorFlow. They take turns."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPEATS = 3
RUN = Path(__file__).resolve().parents[2] / "run.py"


def seconds_until(mark: str, *words: str) -> float:
    """Until a Python with these arguments prints a line that holds `mark`."""
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-u", *words], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        has_printed = any(mark in line for line in process.stdout or ())
        seconds = time.perf_counter() - started
        process.kill()
    if not has_printed:
        raise SystemExit(f"`python {' '.join(words)}` failed. Run it alone to see why.")
    return seconds


def main() -> None:
    bare, ours = [], []
    for _ in range(REPEATS):
        bare.append(seconds_until("imported", "-c", "import tensorflow; print('imported')"))
        with tempfile.TemporaryDirectory() as folder:
            ours.append(seconds_until("steps/s", str(RUN), "train", "mujoco/acktr", "--out", folder))
    for name, times in (("import tensorflow", bare), ("train mujoco/acktr", ours)):
        print(f"  {name:20} {statistics.median(times):5.2f} s ({min(times):.2f} to {max(times):.2f})")
    print(f"  ratio of the medians {statistics.median(ours) / statistics.median(bare):5.2f}")


if __name__ == "__main__":
    main()
