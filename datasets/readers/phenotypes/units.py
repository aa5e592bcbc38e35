"""Unit of the age column, from the table's BIDS sidecar or the column name."""

import json
import re
from pathlib import Path

from bench.core.errors import BenchError
from bench.core.options import format_option
from bench.datasets.readers.formats.files import read_bytes
from bench.datasets.readers.formats.text import decode_text

DAYS_PER_YEAR = 365.25
UNITS_PER_YEAR = {
    "years": 1,
    "months": 12,
    "weeks": DAYS_PER_YEAR / 7,
    "days": DAYS_PER_YEAR,
    "hours": DAYS_PER_YEAR * 24,
}
UNIT_PATTERNS = {
    "years": "years?|yrs?|y",
    "months": "months?|mos?|mths?",
    "weeks": "weeks?|wks?",
    "days": "days?",
    "hours": "hours?",
}


def read_age_unit(column_name: str, table_path: Path | None) -> str:
    """Return the key of `UNITS_PER_YEAR` for the age column; "years" by default."""
    sidecar = table_path.with_suffix(".json") if table_path else None
    declared = _read_declared_unit(sidecar, column_name) if sidecar and sidecar.is_file() else ""
    if not declared:
        # In age_day1 or age_at_6_months, the unit identifies a visit.
        suffix = re.search(r"(?i)age(.?(at.?scan))?(.?in)?[\W_]*([a-z]+)\W*$", column_name)
        return (_match_unit(suffix[4]) if suffix else "") or "years"
    if unit := _match_unit(declared):
        return unit
    raise BenchError(
        f"{sidecar} declares the unsupported Units {declared!r} for {column_name}. Use one of "
        f"{', '.join(UNITS_PER_YEAR)}, or set {format_option('column', 'age=none')}."
    )


def _read_declared_unit(sidecar: Path, column_name: str) -> str:
    try:
        columns = json.loads(decode_text(read_bytes(sidecar)))
    except ValueError as error:
        raise BenchError(
            f"{sidecar} may declare the unit of {column_name}, but is not valid JSON ({error}). "
            f"Correct it, or set {format_option('column', 'age=none')}."
        ) from error
    column = _get_field_ignoring_case(columns, column_name)
    return str(_get_field_ignoring_case(column, "units") or "")


def _get_field_ignoring_case(fields: object, key: str) -> object:
    if not isinstance(fields, dict):
        return None
    return {name.casefold(): value for name, value in fields.items()}.get(key.casefold())


def _match_unit(text: str) -> str:
    """Return the unit in `text`, or "" unless it contains exactly one."""
    units = [
        unit for unit, pattern in UNIT_PATTERNS.items() if re.search(rf"(?i)\b({pattern})\b", text)
    ]
    return units[0] if len(units) == 1 else ""
