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
