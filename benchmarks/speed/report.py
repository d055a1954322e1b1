"""CPU seconds of a report on 300 runs and on 3,000, which are copies of one run with other seeds and scores.

Usage: python benchmarks/speed/report.py. There are 5 tasks and 3 methods, with 20 seeds and then 200.
"""

import contextlib
import io
import itertools
import json
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

import trpo_kfac
from trpo_kfac.cli.main import main

TASKS = [f"Task{index}-v0" for index in range(5)]


def write_runs(model, folder, seeds):
    record, history, rng = json.loads((model.path / "run.json").read_text()), model.history, np.random.default_rng(0)
    for task, gamma, seed in itertools.product(TASKS, (0.9, 0.95, 0.99), range(seeds)):
        run = folder / f"{task}_{gamma}_{seed}"
        run.mkdir(parents=True)
        record["config"].update(seed=seed, gamma=gamma, env={**record["config"]["env"], "id": task})
        (run / "run.json").write_text(json.dumps(record))
        shutil.copy(model.path / "config.yaml", run)
        own = {**history, **{name: history[name] * rng.uniform(0.5, 1.5) for name in ("return_mean", "elapsed")}}
        np.savetxt(
            run / "progress.csv", np.transpose(list(own.values())), "%.9g", ",", header=",".join(own), comments=""
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        model = trpo_kfac.train(
            "CartPole-v1", {"steps": 12_800, "rollout.steps": 8}, Path(place, "model"), progress=False
        )
        references = Path(place, "references.csv")
        references.write_text("task,reference\n" + "".join(f"{task},100\n" for task in TASKS))
        for seeds in (20, 200):
            write_runs(model, Path(place, str(seeds)), seeds)
            began = time.process_time()
            with contextlib.redirect_stdout(io.StringIO()):
                code = main(
                    ["report", f"{place}/{seeds}", "--references", str(references), "--out", f"{place}/out{seeds}"]
                )
            print(f"{15 * seeds:,} runs: {time.process_time() - began:.1f} s", *["(failed)"] * bool(code))
