"""The check that each column which a model or a step reads is coded as in the training data."""

from collections.abc import Iterable, Sequence

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError, format_truncated_list
from bench.core.warnings import DistributionShiftWarning, emit_warning
from bench.datasets.cohort import Cohort
from bench.datasets.preparation.nuisance import (
    is_categorical,
    is_known,
    normalize_column_name,
    read_column,
)
from bench.datasets.scans import COVARIATE_DEFAULTS, COVARIATES
from bench.evaluation.configuration import Configuration
from bench.methods.base import Method
from bench.methods.confounds.correction import DESIGN_GROUP
from bench.storage.model_records import TrainingRanges
from bench.storage.models import Model

# How far a median may lie outside the training range. Months for years are 12 times as many.
UNIT_FACTOR, MOTION_UNIT_FACTOR = 3, 10
MAX_SPAN_RATIO, MIN_SPAN_VALUE_COUNT = 20, 10  # as of fractions for percentages
MAX_CODE_COUNT, MAX_UNSEEN_CODE_FRACTION = 3, 0.2
STANDARD_SEX_CODES = {"F", "M"}


def summarize_columns(cohort: Cohort, names: Iterable[str] = ()) -> TrainingRanges:
    """Return the range or the categories of the covariates, and of the columns `names`."""
    ranges = TrainingRanges()
    for name in _normalize_names([*COVARIATE_DEFAULTS, *names]):
        values = _read_known_values(cohort, name)
        if not len(values):
            continue
        distinct = np.unique(values)
        if is_categorical(values):
            ranges.categories[name] = distinct.tolist()
            continue
        ranges.numbers[name] = (float(distinct[0]), float(distinct[-1]))
        if name not in COVARIATE_DEFAULTS and len(distinct) <= min(MAX_CODE_COUNT, len(values) / 5):
            ranges.categories[name] = [f"{value:g}" for value in distinct]
    return ranges


def check_model_coding(model: Model, cohort: Cohort) -> None:
    """Reject a column whose coding differs from the training data, and warn of unseen values."""
    ranges = _restore_ranges(model)
    absent = []
    for name in _list_read_columns(model.method, model.adjust):
        values = _read_known_values(cohort, name)
        if not len(values):
            absent += [name] * (name in ranges.numbers or name in ranges.categories)
        elif mismatch := _describe_mismatch(name, ranges, values, cohort.name):
            raise BenchError(f"The model was trained with {mismatch}")
    if absent:
        emit_warning(
            f"The model was trained with {', '.join(absent)}, which {cohort.name} lacks.",
            DistributionShiftWarning,
        )
    for name in _list_read_columns(model.method, [*model.adjust, model.harmonise]):
        values = _read_known_values(cohort, name)
        known_categories = {value.casefold() for value in ranges.categories.get(name, ())}
        if known_categories and is_categorical(values):
            unseen = [
                value for value in np.unique(values) if value.casefold() not in known_categories
            ]
            if unseen:
                emit_warning(
                    f"The model was not trained on the {name} {format_truncated_list(unseen)}, "
                    "and treats it as unknown.",
                    DistributionShiftWarning,
                )


def check_cohort_coding(
    configurations: Iterable[Configuration], cohort: Cohort, others: Sequence[Cohort]
) -> None:
    """Reject a column that a configuration reads, if `others` code it unlike `cohort`."""
    others = [other for other in others if not (cohort.built_in and other.built_in)]
    if not others:
        return
    names = _normalize_names(
        name
        for configuration in configurations
        if not configuration.skip_reason
        for name in _list_read_columns(configuration.method, configuration.variant.adjust)
    )
    ranges = summarize_columns(cohort, names)
    for other in others:
        other_ranges = summarize_columns(other, names)
        for name in names:
            mismatch = _describe_mismatch(name, ranges, _read_known_values(other, name), other.name)
            # A wide cohort may lie outside a narrow one. Another coding shows in both directions.
            values = _read_known_values(cohort, name)
            if mismatch and _describe_mismatch(name, other_ranges, values, cohort.name):
                raise BenchError(f"{cohort.name} has {mismatch}")


def _list_read_columns(method: Method, step_columns: Iterable[str]) -> list[str]:
    return _normalize_names([*(COVARIATES if "covariates" in method.needs else ()), *step_columns])


def _normalize_names(names: Iterable[str]) -> list[str]:
    return [name for name in dict.fromkeys(map(normalize_column_name, names)) if name]


def _read_known_values(cohort: Cohort, name: str) -> Array:
    column_names = {
        normalize_column_name(column_name)
        for scan in cohort.details
        for column_name in scan.column_values
    }
    if name not in column_names and name not in COVARIATE_DEFAULTS:
        return np.zeros(0)
    values = read_column(cohort, name)
    return np.asarray(values[is_known(values)])


def _restore_ranges(model: Model) -> TrainingRanges:
    """Add the numeric columns of which an older model has only the regressor's scaling."""
    numbers = {}
    for key, scaling in model.method.get_state_group(DESIGN_GROUP).items():
        if key.startswith("scaling.") and scaling[1]:
            mean, deviation = float(scaling[0]), 1 / float(scaling[1])
            numbers[key.removeprefix("scaling.")] = (mean - 3 * deviation, mean + 3 * deviation)
    return TrainingRanges(
        numbers=numbers | model.training_ranges.numbers, categories=model.training_ranges.categories
    )


def _describe_mismatch(name: str, ranges: TrainingRanges, values: Array, cohort_name: str) -> str:
    """Return "NAME as ..., and COHORT has ..." with a remedy, or "" if `values` fit `ranges`."""
    if not len(values) or name in ("site", "tr"):  # a new site or TR is not a coding mismatch
        return ""
    categories = ranges.categories.get(name, [])
    is_numeric = not is_categorical(values)
    texts = np.array([f"{value:g}" for value in values] if is_numeric else values)
    distinct, is_unseen = np.unique(texts).tolist(), ~np.isin(texts, categories)
    if name in ranges.numbers and not categories:
        lowest, highest = ranges.numbers[name]
        if is_numeric and not _has_other_unit(name, lowest, highest, values):
            return ""
        description = (
            f"a median of {np.median(values):.3g}"
            if is_numeric
            else format_truncated_list(distinct, 4)
        )
        return (
            f"{name} from {lowest:.3g} to {highest:.3g}, and {cohort_name} has {description}. Use "
            "the same unit."
        )
    if name == "sex":
        is_mismatch = is_unseen.any() and not {*categories, *distinct} <= STANDARD_SEX_CODES
    elif is_numeric or name in ranges.numbers:
        is_mismatch = is_unseen.mean() >= MAX_UNSEEN_CODE_FRACTION
    else:  # one new category may be a new scanner
        is_mismatch = len(np.unique(texts[is_unseen])) > 1 and is_unseen.mean() > 0.5
    if not (categories and is_mismatch):
        return ""
    return (
        f"{name} as {format_truncated_list(categories, 4)}, and {cohort_name} has "
        f"{format_truncated_list(distinct, 4)}. Use the same coding."
    )


def _has_other_unit(name: str, lowest: float, highest: float, values: Array) -> bool:
    factor, span = MOTION_UNIT_FACTOR if name == "motion" else UNIT_FACTOR, highest - lowest
    if lowest > 0 or name in COVARIATE_DEFAULTS:
        minimum, maximum = lowest / factor, highest * factor
    else:
        minimum, maximum = lowest - (factor - 1) * span, highest + (factor - 1) * span
    has_shrunk = (
        name not in COVARIATE_DEFAULTS
        and len(np.unique(values)) >= MIN_SPAN_VALUE_COUNT
        and np.abs(values).max() * MAX_SPAN_RATIO < span
    )
    return bool(has_shrunk or not minimum <= np.median(values) <= maximum)
