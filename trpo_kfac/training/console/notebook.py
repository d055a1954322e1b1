"""A run in a Jupyter cell: a progress bar, whose place its curve and summary then take. It needs no widgets."""

import base64
import html
import sys
import time
from pathlib import Path
from typing import Any

SECONDS_BETWEEN_UPDATES = 0.25


def is_in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return getattr(shell, "kernel", None) is not None


class Bar:
    """It has those of tqdm's methods that the display calls."""

    def __init__(self, total: int, done: int) -> None:
        self.n, self._total, self._text, self._shown_at = done, total, "", 0.0
        self._display: Any = sys.modules["IPython"].display.display
        self._handle = self._display(self._as_bar(), raw=True, display_id=True)

    def set_description_str(self, text: str, refresh: bool) -> None:
        self._text = text

    def update(self, steps: int) -> None:
        self.n += steps
        if time.monotonic() - self._shown_at >= SECONDS_BETWEEN_UPDATES:
            self.close()

    def close(self) -> None:
        self._handle.update(self._as_bar(), raw=True)
        self._shown_at = time.monotonic()

    def show_result(self, curve: Path, summary: str) -> None:
        if curve.exists():
            self._handle.update({"image/png": base64.b64encode(curve.read_bytes()).decode()}, raw=True)
        print(summary)

    def _as_bar(self) -> Any:
        text = f"{self.n:,}/{self._total:,} steps  {self._text}"
        bar = f'<progress value="{self.n}" max="{self._total}"></progress> <code>{html.escape(text)}</code>'
        return {"text/html": bar, "text/plain": text}
