"""Which score a report takes, and which runs count."""

import re
import shutil

import numpy as np
import pytest
from scipy.stats import t

import trpo_kfac
from tests.integration.experiments.test_report import rows_of, write_run
from tests.support.demonstrations import Door, leave, stay, write_dataset
from tests.support.helpers import TINY, printed_summary
from trpo_kfac.cli.main import main
from trpo_kfac.experiments.reports import report
from trpo_kfac.experiments.reports.across_tasks import scores
from trpo_kfac.experiments.reports.groups import grouped
from trpo_kfac.experiments.reports.runs import find_runs
from trpo_kfac.experiments.suites.reproduce import solved
from trpo_kfac.experiments.suites.suite import load_suite
from trpo_kfac.experiments.sweeps.sweep import Outcome
from trpo_kfac.messages import LimitNotMet
from trpo_kfac.storage.trial_records import Trial, final_score

LIMIT = {"constraint.limit": 5}


def write_ended_run(path, score, last, **settings):
    """Its last row also has the columns in `last`."""
    write_run(path, score, **settings)
    header, *rows, end = (path / "progress.csv").read_text().splitlines()
    lines = [",".join([header, *last]), *(row + "," * len(last) for row in rows)]
    lines.append(",".join([end, *map(str, last.values())]))
    (path / "progress.csv").write_text("\n".join(lines) + "\n")


def verdict(score, bound):
    """The mean cost is within the limit either way."""
    costs = {"checked_cost": 1, "cost_bound": bound, "limit_met": int(bound <= 5)}
    return {"eval_return_mean": score, "checked_return": score, **costs}


def test_a_run_whose_limit_is_not_met_is_marked_and_wins_nothing(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(report, "draw_all", lambda *_: [])  # figures are slow
    for name in ("draw_means", "draw_profiles"):
        monkeypatch.setattr(scores, name, lambda *arguments: arguments[-1].with_suffix(".png").touch())
    runs, out, references = tmp_path / "runs", tmp_path / "out", tmp_path / "references.csv"
    for seed in range(2):
        write_ended_run(runs / f"safe{seed}", 10, verdict(10, 4), seed=seed, **LIMIT)
        write_ended_run(runs / f"risky{seed}", 90, verdict(90, 6), seed=seed, algo="ppo", **LIMIT)
    references.write_text("task,random,reference\nCartPole-v1,0,10\n")
    assert main(["report", str(runs), "--references", str(references), "--out", str(out)]) == 0

    def cells(stem, *names):
        return {row["method"]: [row[name] for name in names] for row in rows_of(out / f"{stem}.csv")}

    assert cells("results", "interquartile_mean", "limit_not_met") == {"acktr": ["10", "0"], "ppo": ["", "2"]}
    assert cells("across_tasks", "interquartile_mean", "limit_not_met") == {"acktr": ["1", "0"], "ppo": ["0", "2"]}
    assert cells("threshold", "reached", "limit_not_met") == {"acktr": ["2", "0"], "ppo": ["0", "2"]}
    assert cells("comparisons", "probability", "other_limit_not_met") == {"acktr": ["1", "2"]}
    assert cells("runs", "limit_met") == {"acktr": ["1"], "ppo": ["0"]}
    for stem in ("results", "comparisons", "across_tasks", "threshold"):
        assert "limit not met" in (out / f"{stem}.md").read_text()


def test_sweeps_and_searches_go_by_the_verdict(tmp_path):
    trials = {}
    for name, last in {"met": verdict(1, 4), "unshown": verdict(9, 6), "cut": verdict(9, np.nan)}.items():
        write_ended_run(tmp_path / name, 1, last, **LIMIT)
        trials[name] = Trial(name, {"steps": 1000, **LIMIT}, [])
    met, unshown, cut = (final_score(trial.config, tmp_path / name, "return_mean")[1] for name, trial in trials.items())
    assert 0 == met < unshown < cut
    Outcome([trials["met"]], {}).require_success(tmp_path)
    with pytest.raises(LimitNotMet, match="2 of 3"):
        Outcome(list(trials.values()), {}).require_success(tmp_path)


@pytest.mark.parametrize(("cost", "counts"), [(4, True), (6, False)])
def test_a_run_from_before_verdicts_goes_by_its_mean_cost(tmp_path, cost, counts):
    write_ended_run(tmp_path / "old", 1, {"checked_cost": cost}, **LIMIT)
    assert find_runs([tmp_path])[0].is_within_limit("return_mean") == counts


def test_the_score_is_the_evaluation_where_every_run_has_one(tmp_path):
    write_ended_run(tmp_path / "a", 1, {"eval_return_mean": 2})
    write_run(tmp_path / "not_begun", 1, steps=0, seed=1)
    assert report.default_score(find_runs([tmp_path])) == "evaluation"
    write_run(tmp_path / "b", 1, seed=2)
    assert report.default_score(find_runs([tmp_path])) == "training"


@pytest.mark.parametrize(("every", "score"), [(0, "training"), (5, "evaluation")])
def test_the_final_evaluation_of_an_earlier_budget_is_not_the_score(tmp_path, every, score):
    write_ended_run(tmp_path / "a", 1, {"eval_return_mean": 2}, **{"eval.every": every})
    with (tmp_path / "a/progress.csv").open("a") as file:
        file.write("11,1100,132,1,0.5,0.01,\n")
    assert report.default_score(find_runs([tmp_path])) == score


def test_a_seed_whose_limit_is_not_met_has_solved_nothing(tmp_path):
    for seed, bound in enumerate([4, 6]):
        write_ended_run(tmp_path / str(seed), 500, verdict(500, bound), seed=seed, **LIMIT)
    table = solved(load_suite("gauntlet"), grouped(find_runs([tmp_path])), "eval_return_mean").table
    assert table.rows[0][4] == "1 of 2"


def seeds_by_method(folder):
    return sorted([run.seed for run in group.runs] for group in grouped(find_runs([folder])))


@pytest.mark.any_learner
def test_runs_on_a_replaced_dataset_are_kept_apart(train, tmp_path):
    dataset = tmp_path / "expert-v0"
    words = "env.id=tests.support.demonstrations:Door", f"imitation.dataset={dataset}", "steps=32"
    write_dataset(dataset, Door(), stay, 2)
    first = train(*words, "seed=0")
    shutil.rmtree(dataset)
    write_dataset(dataset, Door(), leave, 2)
    train(*words, "seed=1")
    train(*words, "seed=2")
    assert seeds_by_method(tmp_path) == [[0], [1, 2]]
    trpo_kfac.resume(first, ["steps=64"], progress=False)
    assert sum("dataset changed mid-run" in group.method for group in grouped(find_runs([tmp_path]))) == 1


@pytest.mark.slow
def test_runs_from_replaced_weights_are_kept_apart(train, tmp_path_factory, tmp_path):
    weights = tmp_path_factory.mktemp("source") / "weights.npz"
    for seeds in ([0], [1, 2]):
        source = train("steps=32", f"seed={seeds[0]}").path
        shutil.copy(source / "checkpoints/best.npz", weights)
        shutil.rmtree(source)
        for seed in seeds:
            train("steps=32", f"seed={seed}", f"init_from={weights}")
    assert seeds_by_method(tmp_path) == [[0], [1, 2]]


def test_the_summary_has_the_final_scores_interval(tmp_path, capsys):
    row = trpo_kfac.train(TINY, ["eval.final=true", "steps=320"], tmp_path).metrics
    count = row["eval_episodes"]
    low, high = t.interval(0.95, count - 1, row["eval_return_mean"], row["eval_return_std"] / np.sqrt(count - 1))
    line = printed_summary(capsys).splitlines()[0]
    printed = [float(number) for number in re.findall(r"-?\d+\.\d+", line)[-2:]]
    assert count == 10 and printed == pytest.approx([low, high], abs=0.005)
