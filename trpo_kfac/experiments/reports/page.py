"""The report's HTML page: one file, with no script and nothing to fetch."""

import base64
import html
import itertools
import os
import string
from pathlib import Path
from typing import List, Sequence

from PIL import Image

from trpo_kfac.experiments.reports.runs import Run

VIDEO_MEGABYTES = 64
_VIDEO_TYPES = {".mp4": "video/mp4", ".gif": "image/gif"}


def page(title: str, sections: Sequence[str]) -> str:
    template = string.Template(Path(__file__).with_name("page.html").read_text("utf-8"))
    return template.substitute(title=html.escape(title), body="\n".join(sections))


def section(title: str, note: str, content: str) -> str:
    """`content` is HTML; the rest is text."""
    return f"<h2>{html.escape(title)}</h2>\n" + f"<p>{html.escape(note)}</p>\n" * bool(note) + content


def picture(path: Path, description: str) -> str:
    with Image.open(path) as image:
        width = image.width * 11 // 20
    return f'<img class="plot" width="{width}" alt="{html.escape(description)}" src="{_data(path, "image/png")}">'


def videos(runs: Sequence[Run]) -> List[str]:
    """A section, if any run has a video. Each run's newest comes first, and then older ones while there is room."""
    by_run = [
        [(run, path) for path in sorted(run.path.rglob("*"), reverse=True) if path.suffix in _VIDEO_TYPES]
        for run in runs
    ]
    found = [entry for turn in itertools.zip_longest(*by_run) for entry in turn if entry and entry[1].is_file()]
    room, figures = VIDEO_MEGABYTES * 2**20, []
    for run, path in found:
        if os.path.getsize(path) <= room:
            room -= os.path.getsize(path)
            source, name = (
                _data(path, _VIDEO_TYPES[path.suffix]),
                html.escape(f"{run.name}/{path.relative_to(run.path)}"),
            )
            is_gif = path.suffix == ".gif"
            shown = f'<img alt="{name}" src="{source}">' if is_gif else f'<video controls loop src="{source}"></video>'
            figures.append(f"<figure>{shown}<figcaption>{name}</figcaption></figure>")
    left_out = len(found) - len(figures)
    note = f"{left_out} more are left out, to keep the videos within {VIDEO_MEGABYTES} MB." if left_out else ""
    return [section("Videos", note, f'<div class="videos">{"".join(figures)}</div>')] if found else []


def _data(path: Path, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(path.read_bytes()).decode('ascii')}"
