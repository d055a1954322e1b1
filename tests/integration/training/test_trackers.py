"""Trackers, with their offline and local stores only."""

import importlib.util
import json
import shutil
import subprocess
import sys

import pytest

import trpo_kfac
from tests.support.helpers import TINY, column
from tests.support.toy_envs import Target
from trpo_kfac import InputError
from trpo_kfac.cli.main import main
from trpo_kfac.config import ALGORITHMS, flat_values, load_config
from trpo_kfac.storage.trial_records import Trial, write_record
from trpo_kfac.training.tracking import feed, sender
from trpo_kfac.training.tracking.state import own_entry, write_entry
from trpo_kfac.training.tracking.withholding import without_secrets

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
    assert not list(tmp_path.glob("wandb/offline-run-*/files/*"))  # metadata and requirements
    assert not any(sys.executable.encode() in file.read_bytes() for file in files)


@pytest.mark.parametrize(
    "value",
    [
        {"token": "S3CRET"},
        *({name: ["S3CRET"]} for name in ("api_keys", "access_tokens", "passwords", "appkey", "sshKeys", "tokens")),
        {"robot": {"apiKey": "S3CRET"}},
        [{"id": "wrappers.py:Remote", "kwargs": {"DB_PASSWORD": "S3CRET"}}],
        {"headers": [["Authorization", "Basic S3CRET"]]},
        {"url": "postgres://me:S3CRET@db.invalid/plant"},
        {"url": "amqp://me:a/b@S3CRET@queue.invalid"},
        {"url": "https://S3CRET@git.invalid/plant"},
        {"url": "wss://sim.invalid:80/v1?room=2&access_token=S3CRET"},
        {"connection": "Server=db.invalid;Uid=me;Pwd=a S3CRET"},
        {"command": "simulator --api-key S3CRET"},
        {"command": ["simulator", "--password", "S3CRET"]},
        {"body": '{"client_secret": "S3CRET"}'},
    ],
    ids=str,
)
def test_a_secret_is_withheld_wherever_it_stands(value):
    assert "S3CRET" not in json.dumps(without_secrets({"env.kwargs": value}))


def test_ordinary_settings_are_all_sent():
    plain = {"max_tokens": 5, "use_auth": True, "monkey": "x", "url": "http://sim.invalid:80/@me?a=1"}
    for algo in ALGORITHMS:
        settings = flat_values(load_config({"algo": algo, "constraint.limit": 1 if algo == "cpo" else None}))
        settings.update({"env.id": "secret_door.py:KeyAndLock", "env.kwargs": plain, "policy.keys": ["key", "door"]})
        assert without_secrets(settings) == settings


def with_token(token):
    return Target()


def test_a_swept_token_is_neither_in_the_config_nor_in_the_name(tmp_path, stand_in):
    notes, name = stand_in(), "acktr,env.kwargs.token=S3CRET/seed_0"
    settings = {**TINY, "env.id": f"{__name__}:with_token", "env.kwargs": {"token": "S3CRET"}, "tracker": "wandb"}
    write_record(tmp_path, Trial(name, settings, ["env.kwargs.token"]))
    trpo_kfac.train(settings, ["steps=32"], tmp_path / name, progress=False)
    assert list(notes("config")[0][0]["env.kwargs"]) == ["token"] and "S3CRET" not in (tmp_path / "notes").read_text()


def test_a_slow_tracker_is_waited_for_while_it_sends(tmp_path, monkeypatch):
    class Process:
        waits = 0

        def wait(self, seconds):
            self.waits += 1
            if self.waits == 4:
                return 0
            write_entry(tmp_path, "mlflow", str(tmp_path), {"id": "a", "timesteps": self.waits})
            raise subprocess.TimeoutExpired("sender", seconds)

    slow = feed.Feed.__new__(feed.Feed)
    slow._run, slow._process = tmp_path, Process()
    assert slow._wait_while_it_sends() == 0


def test_a_moved_run_keeps_its_id_and_a_copy_gets_none(tmp_path, monkeypatch):
    def known_id(run):
        return own_entry(run, "wandb", str(run))["id"]

    first = tmp_path / "first"
    first.mkdir()
    write_entry(first, "wandb", str(first), {"id": "abc", "timesteps": 64})
    copy = shutil.copytree(first, tmp_path / "copy")
    assert (known_id(first), known_id(copy)) == ("abc", None)
    moved = tmp_path / "moved"
    first.rename(moved)
    assert known_id(moved) == "abc"
    write_entry(moved, "wandb", str(moved), {"id": "abc", "timesteps": 96})
    assert known_id(copy) is None
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another machine"))
    assert (known_id(moved), known_id(copy)) == ("abc", None)


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("mlflow"), reason="it is in the current stack's lock only")
def test_mlflow_has_each_run_once_and_whole_through_other_stores_copies_and_deletions(tmp_path, monkeypatch):
    mlflow = importlib.import_module("mlflow")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    long_value = {"token": "S3CRET", "map": "#" * 7000}

    def store(name):
        is_old = mlflow.__version__.startswith("1.")  # its SQL store needs an older SQLAlchemy
        uri = (tmp_path / name).as_uri() if is_old else f"sqlite:///{tmp_path}/{name}.db"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        return mlflow.tracking.MlflowClient(uri)

    def send(run, iterations):
        header = {"config": without_secrets({"env.kwargs": long_value}), "name": run.name, "group": None}
        rows = [{"timesteps": step, "return_mean": -step} for step in range(1, iterations + 1)]
        sender.send("mlflow", run, iter([{**header, "home": str(run)}, *rows, {"has_failed": False}]))

    def lengths(client, experiment="trpo_kfac"):
        runs = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
        assert all(each.info.status == "FINISHED" for each in runs)
        for params in (each.data.params for each in runs):
            pieces = [params["env.kwargs"], *(params[f"env.kwargs.{n}"] for n in range(2, len(params) + 1))]
            assert json.loads("".join(pieces))["map"] == long_value["map"]
        return sorted(len(client.get_metric_history(each.info.run_id, "return_mean")) for each in runs)

    run = tmp_path / "run"
    run.mkdir()
    first = store("first")
    send(run, 3)
    second = store("second")
    send(run, 5)
    store("first")
    send(run, 700)
    send(shutil.copytree(run, tmp_path / "copy"), 702)
    assert (lengths(first), lengths(second)) == ([700, 702], [5])
    first.delete_experiment(first.get_experiment_by_name("trpo_kfac").experiment_id)
    send(run, 703)
    assert lengths(first, "trpo_kfac_2") == [703]
