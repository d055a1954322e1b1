"""Trackers, with their offline and local stores only."""

import importlib.util
import json

import pytest

import trpo_kfac
from tests.support.helpers import TINY, column
from trpo_kfac import InputError
from trpo_kfac.cli.main import main
from trpo_kfac.training.tracking import feed

STAND_IN = """import json, os, time, types
def note(*entry):
    with open(os.environ["NOTES"], "a") as file:
        print(json.dumps(entry), file=file)
def log(row, step, commit):
    {fault}
    note("log", step, row)
def init(id, resume, name):
    note("init", id, name, os.environ.get("WANDB_RUN_GROUP"))
    config = types.SimpleNamespace(update=lambda config, **_: note("config", config))
    return types.SimpleNamespace(log=log, config=config, finish=lambda exit_code: note("finish", exit_code))
"""


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    def install(fault="pass"):
        (tmp_path / "wandb.py").write_text(STAND_IN.format(fault=fault))
        return lambda kind: [rest for name, *rest in map(json.loads, (tmp_path / "notes").open()) if name == kind]

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("NOTES", str(tmp_path / "notes"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return install


def test_a_tracker_that_fails_stops_nothing_and_a_resume_sends_what_it_missed(tmp_path, stand_in, capsys):
    notes = stand_in("assert step < 96")
    run = trpo_kfac.train(TINY, ["tracker=wandb"], tmp_path / "run", progress=False)
    assert run.reason == "steps" and capsys.readouterr().err.count("the tracker wandb has failed") == 1
    stand_in()
    words = ["steps=192", "eval.final=true"]
    trpo_kfac.resume(run, words, callbacks=[lambda each: each.log("own", 7)], progress=False)
    assert [step for step, _ in notes("log")] == column(run, "timesteps") and notes("finish") == [[0]]
    assert {"own", "eval_return_mean"} <= set(notes("log")[-1][1]) and len({each[0] for each in notes("init")}) == 1
    assert notes("config")[-1][0]["steps"] == 192 and str(tmp_path) not in (tmp_path / "notes").read_text()


def test_a_tracker_that_hangs_stops_nothing(tmp_path, stand_in, capsys, monkeypatch):
    stand_in("time.sleep(1e6)")
    monkeypatch.setattr(feed, "LONGEST_WAIT_SECONDS", 1.0)
    run = trpo_kfac.train(TINY, ["tracker=wandb", "rollout.steps=1", "steps=600"], tmp_path / "run", progress=False)
    assert run.reason == "steps" and "has not finished in 1 s" in capsys.readouterr().err


def test_a_missing_package_is_named_before_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '\.\[mlflow\]'"):
        trpo_kfac.train(TINY, ["tracker=mlflow"], tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("mlflow"), reason="it is in the current stack's lock only")
def test_mlflow_has_a_sweep_as_a_group_and_a_resume_in_the_same_run(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    words = ["CartPole-v1", "steps=4096", "tracker=mlflow", "--seeds", "2", "--out", "study"]
    assert main(["sweep", *words]) == 0
    first = sorted(tmp_path.glob("study/*/*/tracker.json"))[0].parent
    trpo_kfac.resume(first, ["steps=6144"], progress=False)
    client = importlib.import_module("mlflow").MlflowClient()
    assert len(client.search_runs([client.get_experiment_by_name("study").experiment_id])) == 2
    tracked = client.get_run(json.loads((first / "tracker.json").read_text())["mlflow"]["id"])
    history = client.get_metric_history(tracked.info.run_id, "return_mean")
    assert [each.step for each in history] == [2048, 4096, 6144] and tracked.info.status == "FINISHED"
    assert [each.value for each in history] == pytest.approx(column(first, "return_mean"))
    assert (tracked.data.params["algo"], tracked.data.tags["resumed.steps"]) == ("acktr", "6144")


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("wandb"), reason="it is in the current stack's lock only")
def test_wandb_offline_has_the_config_and_the_columns_under_one_id(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("WANDB_MODE", "offline")
    run = trpo_kfac.train(TINY, ["tracker=wandb"], tmp_path, progress=False)
    trpo_kfac.resume(run, ["steps=160"], progress=False)
    files = list(tmp_path.glob("wandb/offline-run-*/*.wandb"))
    assert len(files) == 2 and len({file.name for file in files}) == 1 and "warning" not in capsys.readouterr().err
    assert all(b"return_mean" in file.read_bytes() and b"acktr.kl_target" in file.read_bytes() for file in files)
