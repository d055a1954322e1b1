"""Evaluation results as CSV: a row for each checkpoint."""

import csv
from pathlib import Path
from typing import Any, Dict, Sequence

import numpy as np

from trpo_kfac.storage.logs.table_readers import inert


def write_results(path: Path, results: Sequence[Dict[str, Any]]) -> None:
    rows = [_row(result) for result in results]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]) if rows else [], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def _row(result: Dict[str, Any]) -> Dict[str, Any]:
    row = {name: result[name] for name in ("env_id", "iteration", "timesteps", "episodes")}
    row["env_id"] = inert(row["env_id"])
    for name in ("return", "length"):
        row.update(
            {f"{name}_{kind}": float(getattr(np, kind)(result[f"{name}s"])) for kind in ("mean", "min", "max", "std")}
        )
    return {**row, "capped": sum(result["capped"]), **{f"info_{key}": value for key, value in result["info"].items()}}
