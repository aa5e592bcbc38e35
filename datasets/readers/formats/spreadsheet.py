"""Parser of tables with named columns, such as manifests: CSV dialects and Excel workbooks."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from bench.core.errors import BenchError, format_truncated_list, validate_choice
from bench.core.options import format_option
from bench.datasets.limits import MAX_SCANS
from bench.datasets.readers.formats.files import (
    is_workbook,
    iter_worksheet_rows,
    load_worksheets,
    read_bytes,
)
from bench.datasets.readers.formats.text import decode_text

Row = dict[str, str]  # values by column role
ColumnAliases = Mapping[str, Sequence[str]]  # accepted column names by column role
MAX_HEADER_ROW = 30  # title rows may precede the header
DELIMITERS = "\t,;| "


@dataclass(frozen=True)
class TextTable:
    """Table of string values with named columns."""

    column_names: list[str]
    rows: dict[int, list[str]]  # keyed by row number in the file
    sheet_name: str = ""  # empty unless the file is a workbook
    is_default_sheet: bool = True  # whether this sheet is read when `sheet` is not given
    path: Path | None = None  # None for an in-memory table

    def get_column(self, index: int) -> list[str]:
        """Return the values of the column at `index`."""
        return [values[index] for values in self.rows.values()]


class _MissingHeaderError(BenchError):
    """No row contains all required column names."""

    def __init__(self, required: ColumnAliases, header: Sequence[str]) -> None:
        missing_roles = [
            role for role, names in required.items() if not find_column_indices(header, names)
        ]
        self.missing_count = len(missing_roles)
        message = f"the header needs the columns {', '.join(required)}; "
        message += f"not found: {', '.join(missing_roles)}"
        if len(missing_roles) < len(required):
            message += f" (it has {format_truncated_list([name for name in header if name], 12)})"
        super().__init__(message)


def find_column_indices(column_names: Sequence[str], aliases: Iterable[str]) -> list[int]:
    """Return the indices of the `column_names` that match `aliases`, in the order of `aliases`.

    Matching ignores case, punctuation and parenthesized text.
    """
    normalized = [_normalize_column_name(name) for name in column_names]
    requested = dict.fromkeys(filter(None, map(_normalize_column_name, aliases)))
    return [index for alias in requested for index, name in enumerate(normalized) if name == alias]


def read_rows(
    path: Path, aliases: ColumnAliases, required_roles: Collection[str]
) -> dict[int, Row]:
    """Read the values of each row by column role, keyed by row number in the file.

    A role's column is the one named after the role, or else the first match among its `aliases`.
    """
    names = {role: (role, *role_aliases) for role, role_aliases in aliases.items()}
    table = read_table(path, {role: names[role] for role in required_roles})
    matches = {role: find_column_indices(table.column_names, names[role]) for role in aliases}
    return {
        row_number: {
            role: values[indices[0]] if indices else "" for role, indices in matches.items()
        }
        for row_number, values in table.rows.items()
    }


def read_table(
    path: Path, required: ColumnAliases, sheet: str | None = None, hint: str = ""
) -> TextTable:
    """Read a table from a delimited text file or an Excel workbook.

    Parameters
    ----------
    path : Path
        File to read.
    required : mapping of str to sequence of str
        Accepted names of each column that the header must contain.
    sheet : str, optional
        Worksheet name. By default, the only visible sheet that has the `required` columns.
    hint : str
        Sentence appended to the error if no row has the `required` columns.
    """
    try:
        if path.suffix.lower() in (".xls", ".ods"):
            raise BenchError("this format is not supported; save it as .xlsx or CSV")
        content = read_bytes(path)
        if is_workbook(path):
            return replace(_parse_workbook(content, required, sheet), path=path)
        return replace(_parse_delimited_text(decode_text(content), required), path=path)
    except _MissingHeaderError as error:
        raise BenchError(f"{path}: {error}. {hint}".strip()) from error
    except (BenchError, csv.Error) as error:
        raise BenchError(f"{path}: {str(error).rstrip('.')}.") from error


def parse_text_table(rows: Iterable[Sequence[str]], required: ColumnAliases) -> TextTable:
    """Build a table from `rows`, using the first row with the `required` columns as the header."""
    numbered_rows = enumerate(rows, 1)
    best_row: Sequence[str] = ()
    best_match_count = 0
    for _, row in islice(numbered_rows, MAX_HEADER_ROW):
        match_count = sum(bool(find_column_indices(row, names)) for names in required.values())
        if match_count == len(required):
            column_names = [name.strip() for name in row]
            return TextTable(column_names, _parse_data_rows(column_names, numbered_rows))
        if match_count > best_match_count:
            best_row, best_match_count = row, match_count
    raise _MissingHeaderError(required, best_row)


def _normalize_column_name(name: str) -> str:
    """Map `Age (years)` to `age`, and `Participant ID` and `participant_id` to `participantid`."""
    return re.sub(r"\(.*\)|[\W_]", "", name.casefold())


def _parse_data_rows(
    column_names: list[str], numbered_rows: Iterator[tuple[int, Sequence[str]]]
) -> dict[int, list[str]]:
    """Collect the data rows, skipping empty rows, comments and repetitions of the header."""
    rows = {}
    for row_number, row in numbered_rows:
        values = [value.strip() for value in row] + [""] * (len(column_names) - len(row))
        if not any(values) or values == column_names:
            continue
        if values[0].startswith("#") and not any(values[1:]):
            continue
        if any(values[len(column_names) :]):
            raise BenchError(
                f"row {row_number} has more cells than the header; quote any value that contains "
                "the delimiter, such as a decimal comma"
            )
        rows[row_number] = values[: len(column_names)]
        if len(rows) > MAX_SCANS:
            raise BenchError(f"it has more than the limit of {MAX_SCANS:,} rows")
    if not rows:
        raise BenchError("it has no rows under its header")
    return rows


def _parse_delimited_text(text: str, required: ColumnAliases) -> TextTable:
    errors = []
    for delimiter in DELIMITERS:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        try:
            return parse_text_table(rows, required)
        except _MissingHeaderError as error:
            errors.append(error)
    raise min(errors, key=lambda error: error.missing_count)


def _parse_workbook(content: bytes, required: ColumnAliases, sheet_name: str | None) -> TextTable:
    """Parse the sheet `sheet_name`, or else the only visible sheet with the `required` columns."""
    sheets = load_worksheets(content)
    # Hidden sheets are often outdated.
    visible = [name for name, sheet in sheets.items() if sheet.sheet_state == "visible"]
    candidates = [name for name in visible if _has_header(sheets[name], required)]
    if sheet_name is not None:
        selected = validate_choice("sheet", sheet_name, sheets)
    elif len(candidates) > 1:
        raise BenchError(
            f"the sheets {', '.join(candidates)} all have the required columns; choose one with "
            f"{format_option('sheet')}"
        )
    elif candidates:
        selected = candidates[0]
    else:
        raise _make_no_sheet_error(sheets, required)
    table = parse_text_table(iter_worksheet_rows(sheets[selected]), required)
    return replace(table, sheet_name=selected, is_default_sheet=candidates == [selected])


def _find_header_error(sheet: Any, required: ColumnAliases) -> _MissingHeaderError | None:
    try:
        parse_text_table(islice(iter_worksheet_rows(sheet), MAX_HEADER_ROW), required)
    except _MissingHeaderError as error:
        return error
    except BenchError:
        pass  # an error in the data rows, which is raised again when the sheet is parsed
    return None


def _has_header(sheet: Any, required: ColumnAliases) -> bool:
    return _find_header_error(sheet, required) is None


def _make_no_sheet_error(sheets: Mapping[str, Any], required: ColumnAliases) -> BenchError:
    errors = []
    for name, sheet in sheets.items():
        error = _find_header_error(sheet, required)
        if error is None:
            return BenchError(
                f"only the hidden sheet {name} has the required columns; to read it, set "
                f"{format_option('sheet', name)}"
            )
        errors.append(error)
    default = _MissingHeaderError(required, ())
    return min(errors, key=lambda error: error.missing_count, default=default)
