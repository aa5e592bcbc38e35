"""Comparison of ROI column names: region names, atlas codes, or numbers such as V1, V2, V3."""

import re
from collections import Counter
from collections.abc import Sequence

from bench.core.arrays import Array
from bench.core.errors import BenchError, format_truncated_list

# Atlas codes, and the default column names of R, MATLAB, pandas and Excel.
PLAIN_NUMBER_PATTERN = re.compile(r"(?i)(?:v|x|var|col|column)?[ _.]?(\d+)(?:\.0*)?")
NUMBERED_ROI_PATTERN = re.compile(r"(?i)(?:roi|node|region|parcel|label|area)[\W_]?(\d+)")
# XCP-D's multiverse layout ends every column name with a hash of its settings.
HASH_SUFFIX_PATTERN = re.compile(r"_hash-[0-9a-zA-Z+]+$")


def strip_hashes(column_names: Sequence[str]) -> tuple[str, ...]:
    """Return `column_names` without the hash suffix of XCP-D's multiverse layout."""
    return tuple(
        HASH_SUFFIX_PATTERN.sub("", name) if "_hash-" in name else name for name in column_names
    )


def are_plain_numbers(column_names: Sequence[str]) -> bool:
    """Return whether all `column_names` are numbers such as 2001 or V7."""
    return bool(column_names) and all(PLAIN_NUMBER_PATTERN.fullmatch(name) for name in column_names)


def are_column_indices(column_names: Sequence[str]) -> bool:
    """Return whether `column_names` are a permutation of 0-based or 1-based column indices."""
    return are_plain_numbers(column_names) and are_consecutive_numbers(column_names)


def are_consecutive_numbers(column_names: Sequence[str]) -> bool:
    """Return whether `column_names`, such as V1 or ROI_1, are numbered from 0 or 1 in any order."""
    numbers = _parse_numbers(column_names)
    return bool(numbers) and sorted(numbers) == list(range(1, len(numbers) + 1))


def argsort_by_number(column_names: Sequence[str]) -> list[int]:
    """Return the indices that sort numbered `column_names`, or the identity for region names."""
    numbers = _parse_numbers(column_names) or range(len(column_names))
    return sorted(range(len(column_names)), key=numbers.__getitem__)


def is_out_of_order(column_names: Sequence[str]) -> bool:
    """Return whether `column_names` are numbered but not ascending, as in V1, V10, V2."""
    return argsort_by_number(column_names) != list(range(len(column_names)))


def match_columns(actual: Sequence[str], expected: Sequence[str]) -> list[int] | None:
    """Return the index in `actual` of each name in `expected`, or None if the ROIs differ."""
    return find_columns(actual, expected) if len(actual) == len(expected) else None


def find_columns(available: Sequence[str], requested: Sequence[str]) -> list[int] | None:
    """Return the index in `available` of each name in `requested`, or None if any has no match."""
    available_keys, requested_keys = _normalize_names(available), _normalize_names(requested)
    if requested and available_keys == requested_keys:
        return list(range(len(requested)))
    counts = Counter(available_keys)
    if not requested or len(set(requested_keys)) < len(requested):
        return None
    if any(counts[key] != 1 for key in requested_keys):
        return None
    index_by_key = {key: index for index, key in enumerate(available_keys)}
    return [index_by_key[key] for key in requested_keys]


def find_misplaced_names(actual: Sequence[str], expected: Sequence[str]) -> list[str]:
    """Return the names in `actual` that `expected`, of equal length, has only at other indices."""
    expected_keys = _normalize_names(expected)
    known_keys = set(expected_keys)
    triples = zip(actual, _normalize_names(actual), expected_keys, strict=True)
    return [name for name, key, other in triples if key != other and key in known_keys]


def have_common_roi(first: Sequence[str], second: Sequence[str]) -> bool:
    """Return whether any column name is in both `first` and `second`."""
    return not set(_normalize_names(first)).isdisjoint(_normalize_names(second))


def make_roi_mismatch_error(actual: Sequence[str], expected: Sequence[str]) -> BenchError:
    """Return an error that describes how the `actual` column names differ from `expected`."""
    if extra_names := _subtract_names(actual, expected):
        examples = format_truncated_list(extra_names, 3)
        return BenchError(f"names other ROIs than expected: {examples}")
    if missing_names := _subtract_names(expected, actual):
        examples = format_truncated_list(missing_names, 3)
        return BenchError(f"lacks ROIs that are expected: {examples}")
    return BenchError("has its ROIs in another order than expected, and duplicate ROI names")


def take_columns(values: Array, order: list[int] | None) -> Array:
    """Reorder the last axis of `values` by `order`, copying only if the order changes."""
    if order is None or order == list(range(len(order))):
        return values
    return values.take(order, axis=-1)


def _subtract_names(column_names: Sequence[str], other_names: Sequence[str]) -> list[str]:
    """Return the `column_names` that are not in `other_names` after normalisation."""
    other_keys = set(_normalize_names(other_names))
    pairs = zip(column_names, _normalize_names(column_names), strict=True)
    return [name for name, key in pairs if key not in other_keys]


def _parse_numbers(column_names: Sequence[str]) -> list[int]:
    """Return the number in each name, or [] if any has none. 0-based indices become 1-based."""
    numbers = []
    for name in column_names:
        match = PLAIN_NUMBER_PATTERN.fullmatch(name) or NUMBERED_ROI_PATTERN.fullmatch(name)
        if match is None:
            return []
        numbers.append(int(match[1]))
    if sorted(numbers) == list(range(len(numbers))):
        return [number + 1 for number in numbers]
    return numbers


def _normalize_names(column_names: Sequence[str]) -> list[str]:
    """Remove the program-specific prefixes, letter case and punctuation of `column_names`."""
    numbers = _parse_numbers(column_names)
    if numbers:
        return [str(number) for number in numbers]
    return [re.sub(r"^1?7networks|[\W_]", "", name.casefold()) for name in column_names]
