"""Detection of non-ROI columns in a time × ROI table: counters, timestamps, motion, empty ones."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.datasets.readers.formats.tables import AxisLabels

# Names of nuisance regressors, which no atlas uses for an ROI.
NUISANCE_PATTERN = re.compile(
    r"""(?ix)
    ( framewise.?disp.* | (head.?)?motion([\W_\d].*)? | movement([\W_\d].*)? | realign.*
    | (mean|max).?fd | fd.?(power|jenkinson|mm|mean|rms).* | (abs|rel).?rms | rmsd | enorm
    | (std.?)?dvars | (trans|rot)(lation|ation)?.?[xyz] | [xyz].?(trans|rot) | rp.[1-6xyz]
    | roll | pitch | yaw | censor.* | scrub.* | outliers?.* | non_steady_state.*
    | global.?signal | [atwc]_comp_cor_\d+ | cosine\d+ | (?-i: csf | white_matter | csf_wm )
    ) (_derivative1)? (_power2)? (\W*(mm|deg|rad)\W*)?"""
)
# Short names that denote motion parameters only if a complete set is present.
MOTION_PARAMETER_SETS = (
    {"tx", "ty", "tz", "rx", "ry", "rz"},
    {"x", "y", "z", "rotx", "roty", "rotz"},
    {"x", "y", "z", "pitch", "roll", "yaw"},
    {"ds", "dl", "dp", "pitch", "roll", "yaw"},
)
# Names that an ROI could also have, so the column's values must confirm them.
METADATA_PATTERN = re.compile(
    r"(?i)(time(.?(point|stamp|step))?|tr|onset|sec(ond)?s?|vol(ume)?|frame|sub-brick|index|idx"
    r"|run|ses(sion)?|sub(ject)?|participant|scan|label|group|id)"
    r"([\W_]*(id|no|nr|number|index|s|ms|sec|seconds))?\W*"
)
DISPLACEMENT_PATTERN = re.compile(r"(?i)fd(\W*mm\W*)?")
UNNAMED_PATTERN = re.compile(r"(?i)|unnamed: \d+")

# 3dROIstats names its columns STATISTIC_ROI. The first of these in a file is used as the signal.
AFNI_SIGNAL_STATISTICS = ("Mean", "NZMean", "Med", "NZMed")
AFNI_NON_SIGNAL_PATTERN = re.compile(r"(NZ)?(count|Sigma|Min|Max|Sum|Mod)_.+")

MAX_TYPICAL_MOTION_MM = 5
TIME_STEP_TOLERANCE = 0.15  # fraction of one step; a TR of 0.72 s may be rounded to 0.7 or 0.8


def may_be_non_roi(name: str) -> bool:
    """Return whether the column `name` may denote something other than an ROI, such as time."""
    patterns = (NUISANCE_PATTERN, METADATA_PATTERN, DISPLACEMENT_PATTERN, UNNAMED_PATTERN)
    return any(pattern.fullmatch(name) for pattern in patterns)


def mask_empty_columns(values: Array) -> Array:
    """Return a mask of the columns of `values` that are entirely NaN."""
    return np.asarray(np.isnan(values).all(axis=0))


def find_non_roi_columns(values: Array, column_names: AxisLabels) -> set[int]:
    """Return the indices of one scan's non-ROI columns, detected by name or by value."""
    columns = _find_time_columns(values)
    certain_columns, candidate_columns = _classify_column_names(column_names)
    columns.update(certain_columns)
    for column in candidate_columns:
        if _is_consistent_with_name(values[:, column], column_names[column]):
            columns.add(column)
    return columns


def find_shared_non_roi_columns(scans: Sequence[Array], include_empty: bool) -> set[int]:
    """Return the columns that are head motion, or empty, in all `scans`, which have equal width."""
    columns = _find_motion_parameters(scans) | _find_common_columns(scans, _mask_displacement)
    if include_empty:
        columns |= _find_common_columns(scans, mask_empty_columns)
    return columns


@lru_cache(maxsize=32)
def find_afni_signal_columns(column_names: AxisLabels) -> dict[int, str]:
    """Map each signal column of a 3dROIstats header to its ROI name. Other headers give {}."""
    for statistic in AFNI_SIGNAL_STATISTICS:
        prefix = f"{statistic}_"
        roi_by_column = {
            column: name.removeprefix(prefix)
            for column, name in enumerate(column_names)
            if name.startswith(prefix)
        }
        roi_names = set(roi_by_column.values())
        if roi_by_column and all(name.partition("_")[2] in roi_names for name in column_names):
            return roi_by_column
    if column_names and all(AFNI_NON_SIGNAL_PATTERN.fullmatch(name) for name in column_names):
        raise BenchError(
            f"has statistics such as {column_names[0]}, but no mean or median of the ROIs"
        )
    return {}


@lru_cache(maxsize=32)  # the files of a cohort usually share one header
def _classify_column_names(column_names: AxisLabels) -> tuple[list[int], list[int]]:
    """Return the indices of the names that are certainly not ROIs, and of those that may not be."""
    lowercase_names = [name.lower() for name in column_names]
    motion_names: set[str] = set()
    for parameter_set in MOTION_PARAMETER_SETS:
        # ROIs that are named by letters run RA, ..., RX.
        if parameter_set.issubset(lowercase_names) and "ra" not in lowercase_names:
            motion_names |= parameter_set
    certain = [i for i, name in enumerate(column_names) if NUISANCE_PATTERN.fullmatch(name)]
    certain += [i for i, name in enumerate(lowercase_names) if name in motion_names]
    return certain, [i for i, name in enumerate(column_names) if may_be_non_roi(name)]


def _is_consistent_with_name(column: Array, name: str) -> bool:
    """Return whether the values in `column` match its non-ROI `name`, rather than a signal."""
    finite = column[np.isfinite(column)]
    if UNNAMED_PATTERN.fullmatch(name):
        return not finite.size
    if not finite.size:
        return len(name) > 2  # "TR" or "FD" may be an uncovered ROI
    if DISPLACEMENT_PATTERN.fullmatch(name):
        return bool(finite.min() >= 0 and np.median(finite) < MAX_TYPICAL_MOTION_MM)
    nonzero = finite[finite != 0]  # a censored volume may be zero in every column
    return bool(np.count_nonzero(np.diff(nonzero) < 0) <= len(nonzero) // 10)


def _find_time_columns(values: Array) -> set[int]:
    """Return the columns that increase in equal steps, allowing skipped volumes and restarts."""
    # A signal decreases about as often as it increases, so most scans have no candidate.
    current, previous = values[1:], values[:-1]
    is_mostly_increasing = (current > previous).sum(axis=0) > 2 * (current < previous).sum(axis=0)
    candidates = np.flatnonzero(is_mostly_increasing)
    if not len(candidates):
        return set()
    is_censored = (values == values[:, :1]).all(axis=1)
    columns = {int(i) for i in candidates if _has_constant_step(values[~is_censored, i])}
    return columns if len(columns) < values.shape[1] else set()


def _has_constant_step(column: Array) -> bool:
    """Return whether at least 90% of the increments in `column` are multiples of one step."""
    increments = np.diff(column[np.isfinite(column)].astype(float))
    if len(increments) < 5:
        return False
    step = np.quantile(increments, 0.25, method="lower")
    if step <= 0:
        return False
    ratios = increments / step
    is_multiple = (ratios > 0.5) & (np.abs(ratios - np.round(ratios)) <= TIME_STEP_TOLERANCE)
    return bool(is_multiple.mean() >= 0.9)


def _find_common_columns(scans: Sequence[Array], get_mask: Callable[[Array], Array]) -> set[int]:
    """Return the indices of the columns that `get_mask` selects in all `scans`."""
    mask = np.ones(scans[0].shape[1], dtype=bool)
    for values in scans:
        mask &= get_mask(values)
        if not mask.any():
            break
    return set(np.flatnonzero(mask).tolist())


def _find_motion_parameters(scans: Sequence[Array]) -> set[int]:
    """Return the small columns that always start at 0, as motion from the first volume does."""
    # A censored first volume is zero or missing in every column, so its scan is uninformative.
    informative = [values for values in scans if np.nan_to_num(values[0]).any()]
    if not informative:
        return set()
    columns = _find_common_columns(informative, lambda values: np.nan_to_num(values[0]) == 0)
    if not columns:
        return set()
    return columns & _find_common_columns(informative, _mask_small_varying_columns)


def _mask_displacement(values: Array) -> Array:
    """Return a mask of the only non-negative column, if all other columns are centred on zero."""
    finite = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
    is_nonnegative = (finite.min(axis=0) >= 0) & _mask_small_varying_columns(values)
    is_centred = np.abs(finite.mean(axis=0)) <= finite.std(axis=0)
    is_unique = is_nonnegative.sum() == 1 and (is_centred | is_nonnegative).all()
    return np.asarray(is_nonnegative & is_unique)


def _mask_small_varying_columns(values: Array) -> Array:
    finite = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
    is_small = np.abs(finite).mean(axis=0) < MAX_TYPICAL_MOTION_MM
    return np.asarray(is_small & (np.ptp(finite, axis=0) > 0))
