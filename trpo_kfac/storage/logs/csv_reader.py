"""The one reader of CSV files. It takes them as we write them, and as spreadsheets and pandas save them again.

Whatever it doesn't understand is an error that names the line. Only a line that a crash left torn is passed over.
"""

import contextlib
import csv
import itertools
import math
import operator
import re
from pathlib import Path
from typing import Any, Iterable, Iterator, List, Mapping, Optional, Sequence, Tuple

from trpo_kfac.messages import InputError, brief

SEPARATORS = ",;\t|"
MOST_LINES_ABOVE_HEADER = 50
ROWS_THAT_SHOW_THE_DECIMAL_MARK = 1000
_NO_NUMBER = ("", "na", "n/a", "#n/a", "null", "none")
_SPACES = re.compile("(?<=[0-9])[ '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}](?=[0-9]{3})")  # between thousands
_OTHER_MARK = {".": ",", ",": "."}
_THOUSANDS = {mark: re.compile(rf"[-+]?[1-9][0-9]{{0,2}}([{mark}][0-9]{{3}})+") for mark in ".,"}
_DECIMAL = {
    mark: re.compile(rf"[-+]?[0-9{other}]*[{mark}][0-9]+([eE][-+]?[0-9]+)?") for mark, other in _OTHER_MARK.items()
}


class CsvFile:
    """`needed` are the columns that the header must have. They and `known` are found in any letter case."""

    def __init__(
        self, path: Path, lines: Iterable[str], needed: Sequence[str], known: Sequence[str], aliases: Mapping[str, str]
    ) -> None:
        """`aliases` has the column that each other name stands for."""
        self.path, self.line, self._aliases = path, 0, aliases
        self.above: List[str] = []  # the lines above the header
        self._lines, self._ends_line = self._undamaged(lines), True
        self.separator, self.columns = self._find_header(needed, [*needed, *known])
        self._rest = self._rows()
        self._first = list(itertools.islice(self._rest, ROWS_THAT_SHOW_THE_DECIMAL_MARK))
        self._mark = self._decimal_mark([index for index, name in enumerate(self.columns) if name in (*needed, *known)])
        self._reads_dots = self._mark == "." or (self._mark is None and self.separator == ",")

    def rows(self) -> Iterator[List[str]]:
        """Each with a cell for every column. Empty rows are left out."""
        for self.line, cells in itertools.chain(self._first, self._rest):  # noqa: B020
            yield cells

    def number_rows(self, names: Sequence[str]) -> Iterator[Tuple[float, ...]]:
        """The numbers in two or more columns. Over millions of rows, this is much quicker than `number` for each."""
        pick = operator.itemgetter(*map(self.columns.index, names))
        parse: Any = float if self._reads_dots else self.parse
        for self.line, cells in itertools.chain(self._first, self._rest):  # noqa: B020
            try:
                numbers = tuple(map(parse, pick(cells)))
            except ValueError:
                numbers = tuple(map(self.number, pick(cells), names))
            yield numbers

    def number(self, cell: str, column: str) -> float:
        """NaN for an empty cell."""
        try:
            return self.parse(cell)
        except ValueError as error:
            raise self.error(f"{column} is {brief(cell)}, which {error}") from None

    def parse(self, cell: str) -> float:
        if self._reads_dots:
            try:
                return float(cell)
            except ValueError:
                pass
        text = _SPACES.sub("", cell.strip().replace("\N{MINUS SIGN}", "-"))
        if text.lower() in _NO_NUMBER:
            return math.nan
        mark = _plain_mark(text) or self._mark
        if mark is None and any(pattern.fullmatch(text) for pattern in _THOUSANDS.values()):
            raise ValueError("may have a decimal mark or a thousands separator")
        mark = mark or "."
        whole, found, fraction = text.partition(mark)
        if _THOUSANDS[_OTHER_MARK[mark]].fullmatch(whole):
            whole = whole.replace(_OTHER_MARK[mark], "")
        with contextlib.suppress(ValueError):
            if _OTHER_MARK[mark] not in whole + fraction:
                return float(whole + "." * bool(found) + fraction)
        raise ValueError("is not a number")

    def error(self, problem: str) -> InputError:
        """About the row that was last read."""
        return InputError(f"{self.path}, line {self.line}: {problem}. Mend that line, or restore the file.")

    def _undamaged(self, lines: Iterable[str]) -> Iterator[str]:
        """After a power cut, a file system may leave zero bytes in place of the latest lines."""
        for line in lines:
            self._ends_line = line.endswith(("\n", "\r"))
            yield "\n" if "\0" in line else line

    def _find_header(self, needed: Sequence[str], known: Sequence[str]) -> Tuple[str, List[str]]:
        for line in itertools.islice(self._lines, MOST_LINES_ABOVE_HEADER):
            for separator in SEPARATORS:
                names = [
                    cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                ]
                plain = [self._aliases.get(name, name) for name in map(plain_name, names)]
                if set(needed) <= set(plain):
                    is_respelt = not set(needed) <= set(names)
                    columns = [new if is_respelt or new in known else old for old, new in zip(names, plain)]
                    return separator, self._distinct(columns)
            self.above.append(line.rstrip("\r\n"))
        raise InputError(
            f"{self.path} has no header with the columns {', '.join(needed)}. Put it back, with commas, semicolons "
            "or tabs between the names, and save the file as CSV in UTF-8."
        )

    def _distinct(self, columns: List[str]) -> List[str]:
        for name in columns:
            if name and columns.count(name) > 1:
                raise InputError(f"{self.path} has two columns named '{name}'. Rename or remove one.")
        return columns

    def _rows(self) -> Iterator[Tuple[int, List[str]]]:
        reader, width = csv.reader(self._lines, delimiter=self.separator, skipinitialspace=True), len(self.columns)
        least = max(index for index, name in enumerate(self.columns) if name) + 1
        header_line = len(self.above) + 1
        for cells in reader:
            line = header_line + reader.line_num
            is_torn = not self._ends_line and (len(cells) < least or cells[least - 1] in ("-", "n", "na"))
            if is_torn or not "".join(cells).strip():
                continue
            if len(cells) != width:
                if len(cells) < least or "".join(cells[width:]).strip():
                    self.line = line
                    raise self.error(f"the row has {len(cells)} cells, and the header {least}")
                cells = (cells + [""] * width)[:width]
            yield line, cells

    def _decimal_mark(self, columns: Sequence[int]) -> Optional[str]:
        """That of the numbers that can be read in one way only. None if there are none, or if they disagree."""
        texts = (_SPACES.sub("", cells[index].strip()) for _, cells in self._first for index in columns)
        marks = set(map(_plain_mark, texts)) - {None}
        return marks.pop() if len(marks) == 1 else None


def plain_name(column: str) -> str:
    return re.sub(r"[\s-]+", "_", column.lower())


def _plain_mark(text: str) -> Optional[str]:
    """The decimal mark of 1,5 or 1,250.5. None for 1,250, which can be read in two ways."""
    return next(
        (mark for mark in ".," if _DECIMAL[mark].fullmatch(text) and not _THOUSANDS[mark].fullmatch(text)), None
    )


@contextlib.contextmanager
def open_csv(
    path: Path, needed: Sequence[str], known: Sequence[str] = (), aliases: Optional[Mapping[str, str]] = None
) -> Iterator[CsvFile]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield CsvFile(path, file, needed, known, aliases or {})
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except csv.Error as error:
        raise InputError(
            f"{path} can't be read as CSV: {error}. Look for a stray quote, or restore the file."
        ) from None
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.") from None
