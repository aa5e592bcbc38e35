"""Nuisance variables: the columns named by `adjust` and `harmonise`, which `Scans` carries.

No other manifest column is passed to methods.
"""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError, format_truncated_list, make_unknown_name_error
from bench.core.options import format_option
from bench.core.warnings import DataQualityWarning, emit_warning
from bench.datasets.cohort import Cohort
from bench.datasets.normalization import normalize_category
from bench.datasets.numeric import has_zero_padded_codes, is_numeric_column, parse_numeric_column
from bench.datasets.scans import COVARIATE_DEFAULTS, Scans, mask_uncovered_rois

MAX_CODE_COUNT = 10  # a numeric column with at most this many distinct values may be categorical
MIN_BATCH_SIZE = 2  # ComBat needs a variance
MIN_MEAN_BATCH_SIZE = 10  # a numeric column with smaller batches counts as continuous


def attach_nuisance_columns(cohort: Cohort, names: Sequence[str], training: bool = True) -> Cohort:
    """Return `cohort` with the columns `names` attached to its scans.

    Raises `BenchError` if a column leaks the label. Pass `training=False` to skip that check for
    scans that are only predicted.
    """
    columns = read_nuisance_columns(cohort, names)
    for name, values in columns.items():
        has_value = is_known(values)
        if name == normalize_column_name(cohort.target.column):
            raise BenchError(f"{name} is the target, so it cannot be removed as a confound.")
        if not has_value.any():
            raise BenchError(f"{cohort.name} has no {name} for any scan, so it cannot be removed.")
        if training:
            _check_singleton_categories(name, values[has_value], cohort.people[has_value])
            _check_label_leakage(name, values, cohort.labels)
        if not has_value.all():
            emit_warning(
                f"In {cohort.name}, {name} is unknown for {np.count_nonzero(~has_value)} of the "
                f"{len(has_value)} scans. They are not corrected for it.",
                DataQualityWarning,
            )
    extra_columns = {
        name: values.tolist() for name, values in columns.items() if name not in COVARIATE_DEFAULTS
    }
    if not extra_columns:
        return cohort
    # One JSON string per scan, which `Scans` indexes and concatenates like any other field.
    rows = zip(*extra_columns.values(), strict=True)
    json_rows = [json.dumps(dict(zip(extra_columns, values, strict=True))) for values in rows]
    return replace(cohort, scans=replace(cohort.scans, nuisance=np.array(json_rows)))


def check_batch_column(cohort: Cohort, name: str) -> None:
    """Raise `BenchError` unless the column `name` defines batches for ComBat, or `name` is ""."""
    for column, values in read_nuisance_columns(cohort, [name]).items():
        has_value = is_known(values)
        values, sources = values[has_value], cohort.scans.source[has_value]
        sizes = Counter(zip(sources.tolist(), values.tolist(), strict=True)).values()
        is_continuous = not is_categorical(values) and (
            len(np.unique(values)) > max(MAX_CODE_COUNT, len(values) / MIN_MEAN_BATCH_SIZE)
            or 2 * sum(size < MIN_BATCH_SIZE for size in sizes) > len(values)
        )
        if is_continuous or column in ("age", "motion"):
            raise BenchError(
                f"{format_option('harmonise')} takes a column of batches, such as site, and "
                f"{column} holds measurements ({len(np.unique(values))} values in {len(values)} "
                f"scans). Use {format_option('adjust', column)}, or begin each value with a "
                "letter if they are batches."
            )
        if sum(size >= MIN_BATCH_SIZE for size in sizes) < 2:
            raise BenchError(
                f"{format_option('harmonise', column)} would change nothing: {cohort.name} has "
                f"fewer than two batches with at least {MIN_BATCH_SIZE} scans. Omit the option."
            )


def find_uncorrected_scans(
    training: Scans, test: Scans, adjust: Sequence[str], harmonise: str
) -> dict[str, Array]:
    """Return for each column a mask of the `test` scans that are not corrected for it.

    Their value is missing, or is a category or batch that was not estimated from `training`.
    """
    masks = {}
    for name in map(normalize_column_name, adjust):
        values = get_covariate_values(test, name)
        masks[name] = ~is_known(values)
        if is_categorical(values):
            target_scans = training[training.source == training.source.min()]
            training_values = get_covariate_values(target_scans, name).tolist()
            seen_categories = set(map(normalize_category, training_values))
            is_unseen = [normalize_category(value) not in seen_categories for value in values]
            masks[name] |= np.array(is_unseen, bool)
    if name := normalize_column_name(harmonise):
        sizes = Counter(_list_batches(training, name))
        batches = _list_batches(test, name)
        is_unseen = [not batch[1] or sizes[batch] < MIN_BATCH_SIZE for batch in batches]
        masks[name] = np.array(is_unseen, bool) | masks.get(name, False)
    return masks


def _list_batches(scans: Scans, name: str) -> list[tuple[int, str]]:
    categories = map(normalize_category, get_covariate_values(scans, name).tolist())
    return list(zip(scans.source.tolist(), categories, strict=True))


def find_uncovered_rois(scans: Scans) -> Array:
    """Return a scans × ROIs mask of the ROIs that are constant, and so have no connectivity."""
    masks = [mask_uncovered_rois(values, scans.has_series) for values in scans.series]
    return np.array(masks, dtype=bool).reshape(len(scans), scans.rois)


def normalize_column_name(name: str) -> str:
    """Return `name` in lower case, without surrounding whitespace."""
    return name.strip().casefold()


def get_covariate_values(scans: Scans, name: str) -> Array:
    """Return the covariate `name` of each scan: floats (NaN if missing) or strings ("")."""
    if name in COVARIATE_DEFAULTS:
        return np.asarray(getattr(scans, name))
    rows = [json.loads(text or "{}") for text in scans.nuisance.tolist()]
    if (scans.source == 0).any() and not any(name in columns for columns in rows):
        raise BenchError(f"The scans were passed without the column {name}, a confound to remove.")
    values = [columns.get(name, np.nan) for columns in rows]
    if any(isinstance(value, str) for value in values):
        return np.array([normalize_category(value) for value in values], dtype=str)
    return np.array(values, dtype=float)


def is_categorical(values: Array) -> bool:
    """Return whether `values` are strings rather than numbers."""
    return values.dtype.kind == "U"


def is_known(values: Array) -> Array:
    """Return a mask of the `values` that are not missing."""
    return np.asarray(values != "" if is_categorical(values) else np.isfinite(values))


def read_nuisance_columns(cohort: Cohort, names: Sequence[str]) -> dict[str, Array]:
    """Return the columns `names` by normalised name. Empty names are ignored."""
    normalized_names = [normalize_column_name(name) for name in names if name.strip()]
    return {name: read_column(cohort, name) for name in normalized_names}


def read_column(cohort: Cohort, name: str) -> Array:
    """Return each scan's number or category in the column with the normalised `name`."""
    if name in COVARIATE_DEFAULTS:
        return get_covariate_values(cohort.scans, name)
    manifest_columns = dict.fromkeys(
        column_name for scan in cohort.details for column_name in scan.column_values
    )
    available_columns = [*manifest_columns]
    if cohort.built_in or not available_columns:
        available_columns += ["subject", "label"]
    matches = [column for column in available_columns if normalize_column_name(column) == name]
    if not matches:
        other_columns = [
            column_name
            for column_name in available_columns
            if normalize_column_name(column_name) not in COVARIATE_DEFAULTS
        ]
        raise make_unknown_name_error(
            f"column of {cohort.name}", name, [*COVARIATE_DEFAULTS, *other_columns]
        )
    if len(matches) > 1:
        raise BenchError(f"{name} could be {' or '.join(matches)} in {cohort.name}. Rename one.")
    (column_name,) = matches
    if column_name in manifest_columns:
        raw_values = [scan.column_values.get(column_name, "") for scan in cohort.details]
    else:
        raw_values = list(map(str, cohort.subjects if column_name == "subject" else cohort.labels))
    if has_zero_padded_codes(raw_values) or not is_numeric_column(raw_values):
        return np.array([normalize_category(value) for value in raw_values], dtype=str)
    advice = "If the column holds categories, begin each with a letter."
    parsed_column = parse_numeric_column(raw_values, column_name)
    return parsed_column.get_valid_values(cohort.subjects.tolist(), advice)


def _check_singleton_categories(name: str, values: Array, subject_ids: Array) -> None:
    """Reject mostly single-subject categories, which are unseen when that subject is tested."""
    if not is_categorical(values):
        return
    memberships = set(zip(values.tolist(), subject_ids.tolist(), strict=True))
    sizes = Counter(value for value, _ in memberships)
    singletons = [value for value in sorted(sizes) if sizes[value] == 1]
    if 2 * len(singletons) > len(memberships):
        raise BenchError(
            f"The column {name} cannot be removed: it is read as categories, and most subjects "
            f"have a unique one ({format_truncated_list(singletons, 3)}). If it is a measurement, "
            "write plain numbers, without units or leading zeros."
        )


def _check_label_leakage(name: str, values: Array, labels: Array) -> None:
    """Reject a column that determines the label, since confound removal reads its test values."""
    is_regression = labels.dtype.kind == "f"
    is_labelled = np.isfinite(labels) if is_regression else labels >= 0
    if len(np.unique(labels[is_labelled])) < 2:
        return
    is_complete = is_labelled & is_known(values)
    values, labels = values[is_complete], labels[is_complete]
    if len(np.unique(labels)) == 1:
        reason = "it is known for one class only"
    elif len(labels) and determines_labels(values, labels):
        reason = "it determines each scan's label"
    else:
        return
    raise BenchError(
        f"The column {name} leaks the label: {reason}. Confound removal must not use the target, "
        f"so omit the column from {format_option('adjust')} and {format_option('harmonise')}."
    )


def determines_labels(values: Array, labels: Array) -> bool:
    """Return whether `labels` are a function of `values`."""
    distinct_count = len(np.unique(values))
    if len(set(zip(values.tolist(), labels.tolist(), strict=True))) > distinct_count:
        return False  # one value occurs with two labels
    if is_categorical(values) or distinct_count <= min(MAX_CODE_COUNT, len(values) / 2):
        return True
    # Continuous values are often unique, so they count only if they also order the labels.
    label_differences = np.diff(labels[np.argsort(values)])
    if labels.dtype.kind == "f":
        return bool((label_differences >= 0).all() or (label_differences <= 0).all())
    interval_count = np.count_nonzero(label_differences) + 1
    return bool(interval_count <= len(np.unique(labels)))
