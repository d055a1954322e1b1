"""The tutorial's env and commands, as they stand on its page, with fewer steps and runs."""

import json
import re
import shlex

import pytest

from tests.support.helpers import ROOT
from trpo_kfac.cli.main import main

pytestmark = pytest.mark.slow

SMALLER = {
    "train": ["steps=2048", "threads=1"],
    "search": ["steps=2048", "--trials", "1", "--seeds", "1"],
    "sweep": ["steps=2048", "--seeds", "1"],
}


def test_the_tutorial(tmp_path, monkeypatch):
    page = (ROOT / "docs/tutorial.md").read_text()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "puck.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    for line in re.findall(r"^trpo-kfac (.*)", page.replace("\\\n", ""), re.MULTILINE):
        words = shlex.split(line)
        assert main([*words, *SMALLER.get(words[0], [])]) == 0, line
    assert (tmp_path / re.search(r"includegraphics\{(.*?)\}", page)[1]).stat().st_size > 5000
    assert json.loads((tmp_path / "datasets/puck-v0/data/metadata.json").read_text())["total_episodes"] == 20
