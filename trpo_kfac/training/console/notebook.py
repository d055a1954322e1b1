"""A run in a Jupyter kernel: a progress bar, and then its curve and its summary.

The bar is text that redraws its line. A kernel can't tell a notebook from qtconsole or jupyter-console, and those two
ignore updates of a display.
"""

import base64
import sys
from pathlib import Path

from tqdm import tqdm

SECONDS_BETWEEN_UPDATES = 0.25
WIDEST_LINE = 200  # a kernel knows no width, and tqdm would cut the line at 79


def is_in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return getattr(shell, "kernel", None) is not None


class Bar(tqdm):
    def __init__(self, total: int, done: int) -> None:
        super().__init__(
            total=total,
            initial=done,
            file=sys.stdout,
            bar_format="{percentage:3.0f}%|{bar:10}| {desc}",
            mininterval=SECONDS_BETWEEN_UPDATES,
            miniters=1,
            ncols=WIDEST_LINE,
        )

    def show_result(self, curve: Path, summary: str) -> None:
        if curve.exists():
            shown = {"image/png": base64.b64encode(curve.read_bytes()).decode(), "text/plain": f"Its curve is {curve}"}
            sys.modules["IPython"].display.display(shown, raw=True)
        print(summary)
