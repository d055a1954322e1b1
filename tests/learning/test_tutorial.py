"""The manual's whole examples, as they stand on their pages. The tutorial gets fewer steps and runs."""

import json
import re
import shlex

import pytest

from tests.support.helpers import ROOT
from trpo_kfac import evaluate
from trpo_kfac.cli.main import main

pytestmark = pytest.mark.slow

SMALLER = {
    "train": ["steps=2048", "threads=1"],
    "search": ["steps=2048", "--trials", "1", "--seeds", "1"],
    "sweep": ["steps=2048", "--seeds", "1"],
}


def follow(page, folder, monkeypatch, script=None, smaller=None):
    """Run the page's commands in the folder, with its first Python block saved as `script`."""
    text = (ROOT / "docs" / page).read_text()
    monkeypatch.chdir(folder)
    if script:
        (folder / script).write_text(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1])
    for line in re.findall(r"^trpo-kfac (.*)", text.replace("\\\n", ""), re.MULTILINE):
        words = shlex.split(line)
        assert main([*words, *(smaller or {}).get(words[0], [])]) == 0, line
    return text


def test_the_tutorial(tmp_path, monkeypatch):
    page = follow("tutorial.md", tmp_path, monkeypatch, "puck.py", SMALLER)
    assert (tmp_path / re.search(r"includegraphics\{(.*?)\}", page)[1]).stat().st_size > 5000
    assert json.loads((tmp_path / "datasets/puck-v0/data/metadata.json").read_text())["total_episodes"] == 20


def test_the_example_of_constraints(tmp_path, monkeypatch):
    follow("constraints.md", tmp_path, monkeypatch, "courier.py")
    for run in ("lagrange", "cpo"):
        result = evaluate(tmp_path / "runs" / run)
        assert result["cost_mean"] <= 5 and result["return_mean"] > 9


def test_the_example_of_imitation(tmp_path, monkeypatch):
    follow("imitation.md", tmp_path, monkeypatch)
    for run in ("clone", "gail"):
        assert evaluate(tmp_path / "runs" / run)["return_mean"] > 400


def execute(notebook, folder):
    pytest.importorskip("nbclient").NotebookClient(
        notebook, timeout=600, resources={"metadata": {"path": folder}}
    ).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def test_the_notebook(tmp_path):
    text = (ROOT / "docs/tutorial.ipynb").read_text().replace("60_000, 3", "4096, 1")
    notebook = pytest.importorskip("nbformat").reads(text, 4)
    outputs = execute(notebook, tmp_path)
    assert notebook.cells[1].source.partition("\n")[2] in (ROOT / "docs/tutorial.md").read_text()
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
    assert any("The final policy scores" in output.get("text", "") for output in outputs)
    ours, exported = (each["data"]["text/plain"] for each in outputs if "dtype=float32" in str(each.get("data")))
    assert [float(each) for each in re.findall(r"-?\d\.\d{3}", ours)] == [
        float(each) for each in re.findall(r"-?\d\.\d{3}", exported)
    ]


def test_an_interrupted_kernel_saves_its_run_and_has_shown_a_bar(tmp_path):
    cells = pytest.importorskip("nbformat").v4
    code = """import os, signal, trpo_kfac
try:
    trpo_kfac.train("CartPole-v1", out="run", callbacks=[lambda _: os.kill(os.getpid(), signal.SIGINT)])
except KeyboardInterrupt:
    print(trpo_kfac.evaluate("run", 1)["timesteps"])"""
    outputs = execute(cells.new_notebook(cells=[cells.new_code_cell(code)]), tmp_path)
    printed = "".join(output.get("text", "") for output in outputs)
    assert "Stopped by a signal" in printed and printed.endswith("2048\n") and "\r  0%|" in printed
