"""Inference of the time axis of a cohort's tables, from files, stacks and arrays alike.

The first of these rules that applies determines a table's orientation.

1. The file format, or the axis labels.
2. The ROI count: that of the labelled tables, the atlas or the model, or else the only axis size
   that all tables share while their lengths clearly differ.
3. The default, time × ROI. Two indicators of transposition reverse it, and one is an error.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError, format_truncated_list
from bench.core.options import format_option
from bench.datasets.limits import MIN_ROIS
from bench.datasets.readers.formats.tables import ROI_NAME_PATTERN, AxisLabels, NumericTable
from bench.datasets.readers.formats.text import is_number
from bench.datasets.readers.inference.non_rois import (
    AFNI_SIGNAL_STATISTICS,
    find_non_roi_columns,
    may_be_non_roi,
)

TIME_BY_ROI, ROI_BY_TIME = "time-by-roi", "roi-by-time"
OPPOSITE_ORIENTATION = {TIME_BY_ROI: ROI_BY_TIME, ROI_BY_TIME: TIME_BY_ROI}

TIME_NAME_PATTERN = re.compile(
    r"(?i)(t|tp|tr|time(.?(point|step|stamp))?|vol|volume|frame|scan|sub-brick|sec|second)s?"
    r"[\W_\ds]*"
)
# 00:02, a date, 2 s, or AFNI's 1[?]
TIMESTAMP_PATTERN = re.compile(r".*\d:\d\d.*|\d{4}-\d\d-\d\d|[\d.]+ ?m?s|\d+\[.*\]")
NUMBERED_LABEL_PATTERN = re.compile(r"(.*?)[\W_]*\d+(\.0*)?(\[.*\])?")
GENERIC_PREFIXES = {"", "v", "x", "var", "col", "column"}  # of programs' default column names

MAX_SAMPLE_SIZE = 20
MIN_SAMPLE_SIZE = 3  # for statistics across scans
MIN_ROI_F_RATIO = 5  # see `_compute_neighbour_f_ratio`
# Drift and filter edge effects cause this much variation of the correlations along time.
MIN_NEIGHBOUR_CORRELATION_STD = 0.06


@dataclass(frozen=True)
class OrientationHint:
    """Orientation that a table's format or axis labels indicate."""

    orientation: str
    is_certain: bool  # otherwise the `orientation` option or the data may override it

    def transpose(self) -> OrientationHint:
        """Return the hint for the transposed table."""
        return OrientationHint(OPPOSITE_ORIENTATION[self.orientation], self.is_certain)


def find_orientation_hint(table: NumericTable) -> OrientationHint | None:
    """Return the hint from the format or labels of `table`, or None if absent or conflicting."""
    if table.rows_are_time:
        return OrientationHint(TIME_BY_ROI, is_certain=True)
    index_hint = _find_header_hint(table.index)
    hints = [_find_header_hint(table.header), index_hint.transpose() if index_hint else None]
    for candidates in (
        {hint for hint in hints if hint and hint.is_certain},
        _find_label_column_hints(table.label_columns),
        {hint for hint in hints if hint},
    ):
        if len(candidates) == 1:
            return candidates.pop()
    return None


def check_orientation(table: NumericTable, orientation: str) -> None:
    """Raise `BenchError` if the format or labels of `table` clearly contradict `orientation`."""
    hint = find_orientation_hint(table)
    if hint and hint.is_certain and hint.orientation != orientation:
        source = "format" if table.rows_are_time else "labels"
        raise BenchError(
            f"is {hint.orientation} according to its {source}, which contradicts "
            f"{format_option('orientation', orientation)}"
        )


def infer_orientations(
    tables: Sequence[NumericTable], roi_count: int | None = None
) -> tuple[list[str], bool]:
    """Infer the orientation of each table.

    Parameters
    ----------
    tables : sequence of NumericTable
        The time series of one cohort.
    roi_count : int, optional
        Number of ROIs, if an atlas or a model provides it.

    Returns
    -------
    orientations : list of str
        `TIME_BY_ROI` or `ROI_BY_TIME` for each table.
    is_assumed : bool
        Whether some orientation was determined neither by labels nor by the ROI count.
    """
    hints = _drop_contradicted_hints(tables, list(map(find_orientation_hint, tables)), roi_count)
    pairs = list(zip(tables, hints, strict=True))
    if widths := [_orient(table, hint)[0].shape[1] for table, hint in pairs if hint]:
        roi_count = Counter(widths).most_common(1)[0][0]
    unlabelled = [table.values for table, hint in pairs if not hint]
    inferred = _infer_from_shapes(unlabelled, roi_count) if unlabelled else []
    is_assumed = inferred is None
    if inferred is None:
        inferred = [_infer_from_signals(unlabelled)] * len(unlabelled)
    remaining = iter(inferred)
    return [hint.orientation if hint else next(remaining) for hint in hints], is_assumed


def _orient(table: NumericTable, hint: OrientationHint) -> tuple[Array, AxisLabels]:
    """Return the time × ROI values of `table` and their column names, according to `hint`."""
    if hint.orientation == TIME_BY_ROI:
        return table.values, table.header
    return table.values.T, table.index


def _drop_contradicted_hints(
    tables: Sequence[NumericTable], hints: list[OrientationHint | None], roi_count: int | None
) -> list[OrientationHint | None]:
    """Replace the uncertain `hints` by None if `roi_count` or the signals contradict them."""
    oriented = [
        _orient(table, hint)
        for table, hint in zip(tables, hints, strict=True)
        if hint and not hint.is_certain
    ]
    if not oriented:
        return hints
    has_rois_in_rows = all(
        len(values) == roi_count
        and values.shape[1] - len(find_non_roi_columns(values, names)) != roi_count
        for values, names in oriented
    )
    if has_rois_in_rows or _count_transposition_indicators([values for values, _ in oriented]):
        return [hint if hint and hint.is_certain else None for hint in hints]
    return hints


def _infer_from_shapes(arrays: list[Array], roi_count: int | None) -> list[str] | None:
    """Orient each of `arrays` by the axis that has the ROI count. Return None if none has one."""
    if 2 * sum(roi_count in array.shape for array in arrays) < len(arrays):
        roi_count = _infer_roi_count(arrays)
    orientation_by_match = {(False, True): TIME_BY_ROI, (True, False): ROI_BY_TIME}
    orientations = [
        orientation_by_match.get((len(array) == roi_count, array.shape[1] == roi_count))
        for array in arrays
    ]
    counts = Counter(filter(None, orientations))
    if not counts:
        return None
    if len(counts) > 1 and any(array.shape == (roi_count, roi_count) for array in arrays):
        raise _make_ambiguity_error("it varies between scans, and some are square", arrays)
    # An array with the ROI count on both axes or on neither follows the majority.
    majority = ROI_BY_TIME if counts[ROI_BY_TIME] > counts[TIME_BY_ROI] else TIME_BY_ROI
    return [orientation or majority for orientation in orientations]


def _infer_roi_count(arrays: list[Array]) -> int | None:
    """Return the only axis size that all `arrays` share, if their other axes clearly differ."""
    shared_sizes = set.intersection(*(set(array.shape) for array in arrays))
    if len(shared_sizes) != 1:
        return None
    roi_count = int(shared_sizes.pop())
    scans = [array if array.shape[1] == roi_count else array.T for array in arrays]
    lengths = [len(scan) for scan in scans]
    # Scans of equal length that lack a few ROIs, or that mix two atlases, have such shapes too.
    if max(lengths) <= 1.1 * min(lengths) or _is_smoother_across_columns(scans, margin=0.1):
        return None
    return roi_count


def _infer_from_signals(arrays: list[Array]) -> str:
    """Return the common orientation of `arrays`: time × ROI, unless their signals contradict it."""
    indicator_count = _count_transposition_indicators(arrays)
    if indicator_count == 1:
        raise _make_ambiguity_error("the scans may be ROI × time instead of time × ROI", arrays)
    return ROI_BY_TIME if indicator_count else TIME_BY_ROI


def _make_ambiguity_error(cause: str, arrays: list[Array]) -> BenchError:
    shapes = Counter(array.shape for array in arrays).most_common()
    shape_list = format_truncated_list([f"{count} of shape {shape}" for shape, count in shapes])
    return BenchError(
        f"cannot infer the orientation: {cause}; there are {shape_list}. Set "
        f"{format_option('orientation', TIME_BY_ROI)} (one row per time point) or "
        f"{format_option('orientation', ROI_BY_TIME)}"
    )


def _count_transposition_indicators(arrays: Sequence[Array]) -> int:
    """Count how many of three indicators suggest that `arrays` are ROI × time."""
    heights, widths = ({array.shape[axis] for array in arrays} for axis in (0, 1))
    sample = arrays[:: len(arrays) // MAX_SAMPLE_SIZE + 1]
    sample = [array[: min(heights), : min(widths)] for array in sample]
    if min(sample[0].shape) < MIN_ROIS:
        return 0
    column_f_ratio = _compute_neighbour_f_ratio(sample)
    row_f_ratio = _compute_neighbour_f_ratio([array.T for array in sample])
    if column_f_ratio > max(MIN_ROI_F_RATIO, 2 * row_f_ratio):
        return 0
    # In one or two scans, ROIs that are sorted by network may be as autocorrelated as time.
    margin = 0.25 if len(sample) >= MIN_SAMPLE_SIZE else 0.6
    indicators = [
        _is_smoother_across_columns(sample, margin),
        row_f_ratio > MIN_ROI_F_RATIO > 2 * column_f_ratio,
        len(heights) == 1 and len(widths) > 2,
    ]
    return sum(indicators)


def _is_smoother_across_columns(scans: Sequence[Array], margin: float) -> bool:
    """Return whether the autocorrelation across columns exceeds that across rows by `margin`."""
    sample = scans[:MAX_SAMPLE_SIZE]
    across_rows = np.mean([_compute_autocorrelation(values) for values in sample])
    across_columns = np.mean([_compute_autocorrelation(values.T) for values in sample])
    return bool(across_columns > across_rows + margin)


def _compute_neighbour_f_ratio(scans: Sequence[Array]) -> float:
    """Compute the one-way ANOVA F ratio of the correlations of adjacent columns, across `scans`.

    The correlation of two adjacent ROIs depends on the pair and is consistent across subjects.
    Resting-state signals are stationary, so the ratio is near 1 if the columns are time points.
    """
    if len(scans) < MIN_SAMPLE_SIZE:
        return 1.0
    profiles = []
    for values in scans:
        centred = _double_centre(values)
        normalized = centred / (np.linalg.norm(centred, axis=0) + 1e-30)
        correlations = (normalized[:, 1:] * normalized[:, :-1]).sum(axis=0)
        profiles.append(correlations - correlations.mean())
    between_std = np.mean(profiles, axis=0).std(ddof=1)
    if between_std < MIN_NEIGHBOUR_CORRELATION_STD:
        return 1.0
    return float(len(scans) * between_std**2 / (np.var(profiles, axis=0, ddof=1).mean() + 1e-30))


def _compute_autocorrelation(values: Array) -> float:
    """Compute the lag-1 autocorrelation of the double-centred `values` along axis 0."""
    centred = _double_centre(values)
    return float((centred[1:] * centred[:-1]).sum() / ((centred**2).sum() + 1e-30))


def _double_centre(values: Array) -> Array:
    """Subtract the column means and then the row means. Non-finite values count as 0."""
    centred = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
    centred -= centred.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    return np.asarray(centred)


@lru_cache(maxsize=32)  # the files of a cohort usually share one header
def _find_header_hint(header: AxisLabels) -> OrientationHint | None:
    """Return the hint for a table whose column names are `header`."""
    names = [name for name in header if not may_be_non_roi(name)]
    if len(set(names)) < 2 or 2 * len(set(names)) < len(names):
        return None  # a repeated label, such as a file name, identifies neither ROIs nor volumes
    if all(TIMESTAMP_PATTERN.fullmatch(name) for name in names):
        return OrientationHint(ROI_BY_TIME, is_certain=True)
    numeric_names = [name for name in names if is_number(name)]
    if 2 * len(numeric_names) > len(names):
        return _find_numeric_header_hint(numeric_names)
    matches = [NUMBERED_LABEL_PATTERN.fullmatch(name) for name in names]
    prefixes = {match[1] if match else None for match in matches}
    prefix = prefixes.pop() if len(prefixes) == 1 else None
    if prefix is None or prefix in AFNI_SIGNAL_STATISTICS or ROI_NAME_PATTERN.fullmatch(prefix):
        return OrientationHint(TIME_BY_ROI, is_certain=True)
    if prefix.lower() in GENERIC_PREFIXES:
        has_time_column = any(TIME_NAME_PATTERN.fullmatch(name) for name in header)
        return OrientationHint(TIME_BY_ROI, is_certain=True) if has_time_column else None
    if TIME_NAME_PATTERN.fullmatch(prefix):
        return OrientationHint(ROI_BY_TIME, is_certain=len(prefix) > 2)  # T1, T2, ... may be ROIs
    return OrientationHint(TIME_BY_ROI, is_certain=False)


def _find_numeric_header_hint(header: list[str]) -> OrientationHint | None:
    if not all(name.isdecimal() for name in header):
        return None
    numbers = [int(name) for name in header]
    steps = set(np.diff(numbers).tolist())
    # Atlas codes are unevenly spaced. So are volume numbers after censoring, but those are
    # increasing and start near 0.
    if len(steps) > 1 and (numbers[0] >= 10 or min(steps) < 0):
        return OrientationHint(TIME_BY_ROI, is_certain=False)
    return None


def _find_label_column_hints(label_columns: AxisLabels) -> set[OrientationHint]:
    """Return the hints from the row labels' column names: "time", "ROI", C-PAC's "node/volume"."""
    hints = set()
    for name in label_columns:
        row_axis_name = re.split(r"[/\\]", name)[0]
        if TIME_NAME_PATTERN.fullmatch(row_axis_name):
            hints.add(OrientationHint(TIME_BY_ROI, is_certain=True))
        elif ROI_NAME_PATTERN.fullmatch(row_axis_name):
            hints.add(OrientationHint(ROI_BY_TIME, is_certain=True))
    return hints
