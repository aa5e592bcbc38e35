"""Parsing of numeric columns: targets, covariates, and the columns of `adjust` and `harmonise`."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError, format_truncated_list
from bench.datasets.normalization import normalize_category

NUMBER_PATTERN = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
TOP_CODED_PATTERN = re.compile(r"\d\d\+")  # BIDS writes every age from 89 up as 89+
NUMBER_LIKE_PATTERN = re.compile(r"[-+]?[\d\s.,']*\d(e[-+]?\d+)?\s*%?", re.IGNORECASE)
THOUSANDS_PATTERN = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")

# -999 and -9999 are missing values in any column. These codes are rejected only as far outliers.
COMMON_MISSING_CODES = {-99, 999, 9999}
MISSING_CODE_PATTERN = re.compile(r"-1|-?9+(\.9+)?|-[78]+|-?(555+|666+|777+|888+|99+[5-8])")
MIN_REFERENCE_COUNT = 10  # with fewer other values, only COMMON_MISSING_CODES are rejected
MIN_OUTLIER_GAP = 5  # keeps -1 valid in a column of -1, 0 and 1


@dataclass(frozen=True)
class Quantity:
    """The unit and valid range of a covariate."""

    unit: str = ""
    minimum: float = -math.inf
    maximum: float = math.inf


ANY_QUANTITY = Quantity()
QUANTITIES = {
    "age": Quantity("years", 0, 130),
    "motion": Quantity("mm", 0, 100),
    "tr": Quantity("seconds", 0.01, 30),
}


@dataclass(frozen=True)
class NumericColumn:
    """The result of `parse_numeric_column`."""

    name: str
    values: Array  # float64, with NaN for a missing or invalid value
    errors: dict[int, str]  # the invalid value and the reason, by row index

    def get_valid_values(self, row_names: Sequence[str], advice: str = "") -> Array:
        """Return `values`, or raise `BenchError` with the invalid values and their `row_names`."""
        if not self.errors:
            return self.values
        rows_by_error: dict[str, list[str]] = {}
        for index, error in self.errors.items():
            rows_by_error.setdefault(error, []).append(row_names[index])
        details = [
            f"{error}, for {format_truncated_list(rows, 4)}"
            for error, rows in rows_by_error.items()
        ]
        raise BenchError(
            f"In the column {self.name}, {format_truncated_list(details, 3, '; ')}. "
            f"Write plain numbers in those cells, or leave them empty. {advice}".strip()
        )


def is_numeric_column(raw_values: Iterable[str]) -> bool:
    """Return whether any of `raw_values` is formatted as a number, so that text is an error."""
    return any(
        normalize_category(value) and NUMBER_LIKE_PATTERN.fullmatch(_normalize_text(value))
        for value in set(raw_values)
    )


def parse_numeric_column(
    raw_values: Sequence[str], name: str, quantity: Quantity = ANY_QUANTITY, divisor: float = 1
) -> NumericColumn:
    """Parse a column, and collect an error for each value that is not an unambiguous number.

    Parameters
    ----------
    raw_values : sequence of str
        The text of each row.
    name : str
        The column name, for error messages.
    quantity : Quantity
        The unit and the valid range.
    divisor : float
        Each number is divided by it, to convert it to the unit of `quantity`.
    """
    counts = Counter(raw_values)
    texts = {value: _normalize_text(value) for value in counts if normalize_category(value)}
    numbers = {value: _parse_number(text) for value, text in texts.items()}
    reasons = {value: "is not a number" for value in texts if not math.isfinite(numbers[value])}
    numbers = {value: number for value, number in numbers.items() if value not in reasons}
    for value in _find_missing_codes(numbers, counts):
        if not texts[value].startswith("+"):
            reasons[value] = "looks like a code for a missing value"
            reasons[value] += f" (if it is real, write +{texts[value]})" * (numbers[value] > 0)
    if quantity.maximum * divisor >= 1000:  # otherwise the range excludes thousands
        for value in _find_ambiguous_separators({value: texts[value] for value in numbers}):
            reasons[value] = "has a separator that could mark decimals or thousands"
    for value, number in numbers.items():
        if not quantity.minimum <= number / divisor <= quantity.maximum:
            bounds = f"{quantity.minimum:g} and {quantity.maximum:g} {quantity.unit}"
            reasons.setdefault(value, f"is not between {bounds}")
    parsed_values = [
        math.nan if value in reasons else numbers.get(value, math.nan) for value in raw_values
    ]
    errors = {
        index: f"{value.strip()} {reasons[value]}"
        for index, value in enumerate(raw_values)
        if value in reasons
    }
    return NumericColumn(name, np.array(parsed_values, dtype=float) / divisor, errors)


def parse_covariate(raw_value: str, name: str) -> float:
    """Parse one value of the covariate `name` in `QUANTITIES`. A missing value becomes NaN."""
    column = parse_numeric_column([raw_value], name, QUANTITIES[name])
    if column.errors:
        raise BenchError(f"{name} {column.errors[0]}")
    return float(column.values[0])


def has_zero_padded_codes(raw_values: Iterable[str]) -> bool:
    """Return whether any of `raw_values` is a zero-padded code, such as 01."""
    return any(re.fullmatch(r"0\d+", value.strip()) for value in set(raw_values))


def _normalize_text(raw_value: str) -> str:
    return normalize("NFKC", raw_value).strip().replace("\N{MINUS SIGN}", "-")


def _parse_number(text: str) -> float:
    if TOP_CODED_PATTERN.fullmatch(text):
        return float(text[:-1])
    return float(text.replace(",", ".")) if NUMBER_PATTERN.fullmatch(text) else math.nan


def _find_ambiguous_separators(texts: Mapping[str, str]) -> list[str]:
    """Return values such as 1,250, unless the other `texts` show that the separator is decimal."""
    comma_values = [value for value, text in texts.items() if "," in text]
    if not comma_values:
        return []
    ambiguous_values = [value for value, text in texts.items() if THOUSANDS_PATTERN.fullmatch(text)]
    if set(comma_values) <= set(ambiguous_values):
        return comma_values
    return ambiguous_values if any("." in text for text in texts.values()) else []


def _find_missing_codes(numbers: Mapping[str, float], counts: Mapping[str, int]) -> list[str]:
    """Return the values that match `MISSING_CODE_PATTERN` and lie half a range beyond the rest."""
    candidates = {
        value
        for value, number in numbers.items()
        if MISSING_CODE_PATTERN.fullmatch(f"{number:.15g}")
    }
    reference = {value: number for value, number in numbers.items() if value not in candidates}
    has_reference = sum(counts[value] for value in reference) >= MIN_REFERENCE_COUNT
    minimum, maximum = min(reference.values(), default=0), max(reference.values(), default=0)
    margin = max((maximum - minimum) / 2, MIN_OUTLIER_GAP)
    return [
        value
        for value in candidates
        if (has_reference or numbers[value] in COMMON_MISSING_CODES)
        and not minimum - margin <= numbers[value] <= maximum + margin
    ]
