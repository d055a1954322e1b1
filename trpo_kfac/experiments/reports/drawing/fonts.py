"""Gives each label of a figure an installed font that has its letters. Matplotlib's own has no Chinese, for one."""

import functools
from typing import Any, FrozenSet, List, Optional


def fit_fonts(figure: Any) -> List[str]:
    """Returns the labels for which no installed font has all the letters."""
    from matplotlib import font_manager
    from matplotlib.text import Text

    undrawable = []
    for label in figure.findobj(Text):
        letters = frozenset(ord(letter) for letter in label.get_text() if letter.isprintable())
        if _missing(str(font_manager.findfont(label.get_fontproperties())), letters):
            file = _font_with(letters)
            if file is None:
                undrawable.append(label.get_text().strip())
            else:
                label.set_fontproperties(font_manager.FontProperties(fname=file, size=label.get_fontsize()))
    return undrawable


def has_other_fonts(figure: Any) -> bool:
    from matplotlib.text import Text

    return any(label.get_fontproperties().get_file() for label in figure.findobj(Text))


def no_font_warning(label: str) -> str:
    return (
        f"No installed font has all the letters of '{label}', so figures show boxes for some. "
        "Install one that has, such as fonts-noto or fonts-noto-cjk."
    )


@functools.lru_cache(maxsize=None)
def _font_with(letters: FrozenSet[int]) -> Optional[str]:
    """The system's fonts are listed afresh, because Matplotlib's cached list misses those installed since."""
    from matplotlib import font_manager

    files = {*font_manager.findSystemFonts(), *(font.fname for font in font_manager.fontManager.ttflist)}
    usable = [file for file in sorted(files) if "lastresort" not in file.lower()]  # that one has a box for each letter
    plain_first = sorted(usable, key=lambda file: ("Regular" not in file, "Sans" not in file, len(file)))
    return next((file for file in plain_first if not _missing(file, letters)), None)


def _missing(file: str, letters: FrozenSet[int]) -> bool:
    from matplotlib import font_manager

    try:
        font = font_manager.get_font(file)
    except (OSError, RuntimeError):  # such as a font of coloured bitmaps
        return True
    return not all(map(font.get_char_index, letters))
