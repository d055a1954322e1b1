"""Seconds of each feature on a small and a large task, by the command line and in Python. It prints CSV rows.

A command's time includes the start of its process. Python's is that of a call in a process that has trained before.
Usage: python benchmarks/speed/features.py [small] [large]
"""

import argparse
import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
import time
from typing import Any, Callable, Dict, Iterator, NamedTuple, Optional

import trpo_kfac


class Size(NamedTuple):
    env: str
    steps: int  # of ACKTR. KNAC gets a fifth of them.
    episodes: int  # to evaluate, and in the dataset


SIZES = {"small": Size("InvertedPendulum-v4", 10_000, 10), "large": Size("HumanoidStandup-v4", 50_000, 50)}
COMMANDS = {
    "config": "config {env}",
    "check": "check {env}",
    "train ACKTR": "train {env} steps={steps} --out run",
    "train KNAC": "train {env} algo=knac steps={fifth} --out knac",
    "resume": "resume run steps={more}",
    "eval": "eval run --episodes {episodes}",
    "record a video": "record run --video --max-steps {fiftieth} --out video",
    "record values": "record run --values --out values",
    "record a dataset": "record run --dataset --stochastic --episodes {episodes} --out data-v0",
    "clone": "clone data-v0 --out clone",
    "offline": "offline data-v0 --out offline",
    "eval --dataset": "eval run --dataset data-v0",
    "export to NumPy": "export run --format numpy --out policy.py",
    "export to ONNX": "export run --format onnx --out policy.onnx",
    "sweep of 4 runs": "sweep {env} steps={fifth} --seeds 4 --out sweep",
    "search of 4 trials": "search {env} steps={half} gamma=uniform(0.9,1) --trials 4 --finalists 1 --seeds 2 --out s",
    "report": "report sweep run knac --out report",
}


def python_calls(size: Size) -> Dict[str, Callable[[], Any]]:
    knac = {"algo": "knac", "steps": size.steps // 5}
    return {
        "check": lambda: trpo_kfac.check(size.env),
        "train ACKTR": lambda: trpo_kfac.train(size.env, {"steps": size.steps}, "python-run", progress=False),
        "train KNAC": lambda: trpo_kfac.train(size.env, knac, "python-knac", progress=False),
        "resume": lambda: trpo_kfac.resume("python-run", {"steps": size.steps + 4096}, progress=False),
        "eval": lambda: trpo_kfac.evaluate("run", size.episodes),
        "clone": lambda: trpo_kfac.clone("data-v0", out="python-clone", progress=False),
        "offline": lambda: trpo_kfac.offline("data-v0", out="python-offline", progress=False),
        "eval --dataset": lambda: trpo_kfac.evaluate("run", dataset="data-v0"),
    }


def run_command(template: str, size: Size) -> None:
    steps = size.steps
    command = template.format(
        **size._asdict(), half=steps // 2, fifth=steps // 5, fiftieth=steps // 50, more=steps + 4096
    )
    subprocess.run([sys.executable, "-m", "trpo_kfac", *shlex.split(command)], check=True, capture_output=True)


def seconds(call: Optional[Callable[..., Any]], *arguments: Any) -> str:
    if call is None:
        return ""
    began = time.perf_counter()
    call(*arguments)
    return f"{time.perf_counter() - began:.1f}"


@contextlib.contextmanager
def in_new_folder() -> Iterator[None]:
    before = os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            yield
        finally:
            os.chdir(before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=list(SIZES))
    print("feature,size,command_seconds,python_seconds")
    for name in parser.parse_args().sizes:
        size = SIZES[name]
        calls = python_calls(size)
        with in_new_folder():
            trpo_kfac.train(size.env, {"steps": 1}, "warm-up", progress=False)
            for feature, command in COMMANDS.items():
                print(
                    feature, name, seconds(run_command, command, size), seconds(calls.get(feature)), sep=",", flush=True
                )


if __name__ == "__main__":
    main()
