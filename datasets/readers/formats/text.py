"""Parser of numeric text tables, with detection of encoding, delimiter, decimal mark and header."""

import csv
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from math import isnan, nan

import numpy as np
from charset_normalizer import from_bytes

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.datasets.readers.formats.tables import AxisLabels, NumericTable

ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]  # in order of precedence
DELIMITERS = "\t;|,"  # in order of precedence
MISSING_VALUES = {"n/a", "na", "nan", "#n/a", "null", ""}
BLANK_CHARACTERS = ' \t,;|"\xa0\x1a'  # a line of only these contains no value

# A whitespace-delimited row whose commas are decimal marks.
DECIMAL_COMMA_ROW_PATTERN = re.compile(r"\s*([-+]?\d+(,[-+\deE]+)?(\s+|$)){3,}")
# A spreadsheet error such as #DIV/0!, a number in an unsupported notation, or a dash.
MALFORMED_VALUE_PATTERN = re.compile(r"#[A-Z].*|[-+−]?[\d.,' ]*|\W*")


def decode_text(content: bytes) -> str:
    """Decode `content` from UTF-8, or from another encoding that Excel writes."""
    # Numeric tables score as noise in charset-normalizer, so its noise threshold is disabled.
    matches = from_bytes(
        content, steps=1, threshold=100, cp_isolation=ENCODINGS, preemptive_behaviour=False
    )
    best_match = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if best_match is None or "\0" in str(best_match):
        raise BenchError("is a binary file, not text")
    return str(best_match)


def parse_table(content: bytes) -> NumericTable:
    """Parse the values, header and row labels of a delimited text file."""
    lines = _strip_comments(decode_text(content))
    nonblank = [line for line in lines if line.strip(BLANK_CHARACTERS)]
    if len(nonblank) < 2:
        raise BenchError("contains no time series")
    layout = _infer_layout(nonblank[len(nonblank) // 2 :])
    # A line of delimiters is a censored volume. Other blank lines are dropped.
    if len(nonblank) < len(lines):
        lines = [
            line for line in lines if line.strip(BLANK_CHARACTERS) or layout.is_empty_row(line)
        ]

    start = next((i for i, line in enumerate(lines) if _is_data_row(line, layout)), None)
    if start is None:
        raise BenchError("contains no numeric rows")
    header_index, header = _find_header(lines[:start], layout)
    while start > header_index + 1 and layout.has_no_values(lines[start - 1], bool(header)):
        start -= 1
    if header:
        layout = replace(layout, width=len(header))
    rows = lines[start:]
    values = _parse_rows_with_numpy(rows, layout)
    if values is None:
        if _has_mixed_label_column(rows, layout):
            layout = replace(layout, label_columns=(0,))
        values = _parse_rows_by_cell(rows, layout)
    return NumericTable(
        values=values,
        header=tuple(name for i, name in enumerate(header) if i not in layout.label_columns),
        index=_parse_row_labels(rows, layout),
        label_columns=tuple(header[i] for i in layout.label_columns) if header else (),
    )


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number, and not text or a missing value."""
    try:
        return not isnan(_parse_number(cell))
    except ValueError:
        return False


def _parse_number(cell: str) -> float:
    if cell.lower() in MISSING_VALUES:
        return nan
    return float(cell.replace(",", ".").replace("−", "-"))


def _is_text(cell: str) -> bool:
    try:
        _parse_number(cell)
    except ValueError:
        return True
    return False


def _are_float_literals(cells: list[str]) -> bool:
    """Return whether `float` accepts all `cells`. This fast path avoids per-cell checks."""
    try:
        list(map(float, cells))
    except ValueError:
        return False
    return True


def _is_label(cell: str) -> bool:
    return _is_text(cell) and not MALFORMED_VALUE_PATTERN.fullmatch(cell)


def _split_line(line: str, delimiter: str | None) -> list[str]:
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    if delimiter is None:
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', line)]
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _get_trimmed_width(cells: list[str]) -> int:
    """Return the number of `cells`, excluding trailing empty ones."""
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return width


def _strip_comments(text: str) -> list[str]:
    """Return the lines of `text` without comments, except those above the first numeric row."""
    lines = text.splitlines()
    if "#" not in text:
        return lines
    if text.startswith("#File\tSub-brick"):  # 3dROIstats -1Dformat
        return [line for line in lines if not line.startswith("#")]
    # NumPy writes the header as a comment.
    first_numeric = next((i for i, line in enumerate(lines) if re.match(r"\s*-?\d", line)), 0)
    return [line for i, line in enumerate(lines) if i <= first_numeric or line[:2] != "# "]


@dataclass(frozen=True)
class _Layout:
    """Delimiter and column structure of one file's data rows."""

    delimiter: str | None  # None for whitespace
    width: int  # cells per row, excluding trailing empty cells
    padded_width: int  # cells per row, including trailing empty cells
    label_columns: tuple[int, ...]  # indices of the text columns
    has_fractional_values: bool

    def split_line(self, line: str) -> list[str]:
        return _split_line(line, self.delimiter)

    def drop_labels(self, cells: list[str]) -> list[str]:
        if not self.label_columns:
            return cells
        return [cell for i, cell in enumerate(cells) if i not in self.label_columns]

    def is_empty_row(self, line: str) -> bool:
        if self.delimiter is None or line.strip(BLANK_CHARACTERS):
            return False
        return line.count(self.delimiter) >= self.width - 1

    def has_no_values(self, line: str, is_below_header: bool) -> bool:
        """Return whether `line` is an empty row. Only below a header may it have a row label."""
        cells = self.split_line(line)
        if is_below_header and len(cells) >= self.width:  # elsewhere a lone label is a title
            return not any(self.drop_labels(cells))
        return self.is_empty_row(line)


@lru_cache(maxsize=32)  # the files of a cohort usually share one header
def _is_data_row(line: str, layout: _Layout) -> bool:
    """Return whether `line` is a data row, possibly malformed, and not a title or header."""
    cells = layout.split_line(line)
    nonempty = [cell for cell in layout.drop_labels(cells) if cell]
    if not nonempty or line.startswith("# "):
        return False
    text_count = 0 if _are_float_literals(nonempty) else sum(map(_is_text, nonempty))
    if not text_count:
        return len(cells) >= min(2, layout.width)
    if 2 * text_count >= len(nonempty) or len(cells) < layout.width:
        return False
    # Text among numbers is either a malformed value, or a header such as "time, 1001, 1002".
    numbers = [_parse_number(cell) for cell in nonempty if is_number(cell)]
    is_increasing = numbers == sorted(set(numbers))
    are_integers = all(number.is_integer() for number in numbers)
    return not (
        (are_integers and layout.has_fractional_values) or (is_increasing and _is_text(nonempty[0]))
    )


@lru_cache(maxsize=32)
def _parse_header(line: str, layout: _Layout) -> AxisLabels:
    """Return the column names in `line`, or () if their count does not match `layout`."""
    names = [name.lstrip("# ") for name in layout.split_line(re.sub(r"^\s*# ", "", line))]
    width = _get_trimmed_width(names)
    if width == layout.width - 1 and len(names) < layout.padded_width:
        # R writes no name for its column of row names.
        return ("", *names[:width]) if all(names[:width]) else ()
    width = max(width, layout.width)
    if width <= min(len(names), layout.padded_width) and 2 * sum(map(bool, names)) >= width:
        return tuple(names[:width])
    return ()


def _infer_layout(rows: list[str]) -> _Layout:
    """Infer the layout from a sample of data `rows`."""
    # Use the row at the 75th length percentile: short rows may be censored volumes, and the longest
    # may be malformed. The last row of a matrix with an empty diagonal lacks its last value.
    sorted_rows = sorted(rows[:-1] or rows, key=len)
    reference_row = sorted_rows[3 * len(sorted_rows) // 4]
    delimiter = next((candidate for candidate in DELIMITERS if candidate in reference_row), None)
    if delimiter == "," and DECIMAL_COMMA_ROW_PATTERN.fullmatch(reference_row):
        delimiter = None
    cells = _split_line(reference_row, delimiter)
    label_columns = []
    if not _are_float_literals(cells):
        label_columns = [i for i, cell in enumerate(cells) if _is_label(cell)]
    if label_columns:  # a single word in a numeric column is a malformed value, not a label
        sample = [_split_line(row, delimiter) for row in sorted_rows[:: len(rows) // 4 + 1]]
        label_columns = [
            i
            for i in label_columns
            if not any(i < len(row) and is_number(row[i]) for row in sample)
        ]
    return _Layout(
        delimiter=delimiter,
        width=_get_trimmed_width(cells),
        padded_width=len(cells),
        label_columns=tuple(label_columns),
        has_fractional_values=any(
            is_number(cell) and not _parse_number(cell).is_integer() for cell in cells
        ),
    )


def _find_header(lines: list[str], layout: _Layout) -> tuple[int, AxisLabels]:
    """Return the index and column names of the header among `lines`, or (-1, ())."""
    candidates = [(i, _parse_header(line, layout)) for i, line in enumerate(lines)]
    candidates = [(i, header) for i, header in candidates if header]
    # Of several header rows, such as names and units, the names have the most distinct values.
    return max(reversed(candidates), key=lambda candidate: len(set(candidate[1])), default=(-1, ()))


def _parse_rows_with_numpy(rows: list[str], layout: _Layout) -> Array | None:
    """Parse `rows` with the fast `np.loadtxt`, or return None if it cannot handle them."""
    label_count = len(layout.label_columns)
    if layout.label_columns != tuple(range(label_count)):
        return None
    if label_count:
        rows = [row.split(layout.delimiter, label_count)[-1] for row in rows]
    if layout.padded_width > layout.width:
        rows = [row.rstrip() for row in rows]
    try:
        values = np.loadtxt(rows, delimiter=layout.delimiter, comments=None, ndmin=2)
    except ValueError:
        return None
    # NumPy skips empty rows, which would drop a censored volume.
    return values if values.shape == (len(rows), layout.width - label_count) else None


def _has_mixed_label_column(rows: list[str], layout: _Layout) -> bool:
    """Return whether the first column mixes ROI codes with a few names, such as "time"."""
    if layout.label_columns or not layout.has_fractional_values:
        return False
    cells = [row.split(layout.delimiter, 1)[0].strip(BLANK_CHARACTERS) for row in rows]
    non_integers = [cell for cell in cells if cell and not cell.isdecimal()]
    return bool(non_integers) and all(map(_is_label, non_integers))


def _parse_rows_by_cell(rows: list[str], layout: _Layout) -> Array:
    values = []
    for row_number, row in enumerate(rows, 1):
        cells = layout.split_line(row) if row.strip(BLANK_CHARACTERS) else [""] * layout.width
        if len(cells) < layout.width or any(cells[layout.width :]):
            problem = (
                f"data row {row_number} has {_get_trimmed_width(cells)} of {layout.width} values"
            )
            if row_number == len(rows) and len(cells) < layout.width:
                raise BenchError(f"is truncated: {problem}")
            raise BenchError(problem)
        cells = layout.drop_labels(cells[: layout.width])
        try:
            values.append([_parse_number(cell) for cell in cells])
        except ValueError:
            malformed = next(filter(_is_text, cells))
            raise BenchError(
                f"data row {row_number}: {malformed!r} is not a valid number"
            ) from None
    return np.array(values)


def _parse_row_labels(rows: list[str], layout: _Layout) -> AxisLabels:
    """Return the label column with the most distinct values: ROI names, not a file name."""
    if not layout.label_columns:
        return ()
    max_splits = max(layout.label_columns) + 1
    split_rows = [
        layout.split_line(row) if '"' in row else row.split(layout.delimiter, max_splits)
        for row in rows
    ]
    columns = [
        tuple(cells[i].strip() if i < len(cells) else "" for cells in split_rows)
        for i in layout.label_columns
    ]
    return max(columns, key=lambda labels: len(set(labels)))
