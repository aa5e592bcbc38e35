"""Labels from any column of a `RawCohort`, as selected by the `target` and `classes` options."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError, format_truncated_list, make_unknown_name_error
from bench.core.options import ensure_list, format_option
from bench.datasets import cache
from bench.datasets.exclusions import Exclusion, Reason
from bench.datasets.normalization import normalize_category
from bench.datasets.numeric import is_numeric_column, parse_numeric_column
from bench.datasets.options import CohortOptions
from bench.datasets.preparation.nuisance import MAX_CODE_COUNT, determines_labels, is_known
from bench.datasets.raw_cohort import NO_LABEL, RawCohort
from bench.datasets.readers.formats.spreadsheet import find_column_indices
from bench.datasets.readers.phenotypes.columns import COLUMN_ROLES
from bench.datasets.readers.phenotypes.labels import resolve_label_encoding
from bench.datasets.scans import COVARIATE_DEFAULTS, COVARIATES
from bench.datasets.targets import BinaryTarget, ContinuousTarget, MulticlassTarget, Target

MAX_CLASS_COUNT = 50
MAX_TARGET_CORRELATION = 0.99  # exceeded by the target in another unit, such as age in months


def read_target(
    raw_cohort: RawCohort, options: CohortOptions, label_column: str | None = None
) -> None:
    """Set the target and labels of `raw_cohort` from `options.target` and `options.classes`.

    `label_column` overrides the column that holds the values, for a cohort made from arrays.
    """
    column = options.target or _find_label_column(raw_cohort, options)
    if not column:
        raise BenchError(
            f"Set {format_option('target')} to the column of {raw_cohort.name} with the classes."
        )
    values = _get_column_values(raw_cohort, label_column or column)
    target = _make_target(raw_cohort, column, values, options)
    _set_labels(raw_cohort, target, values)
    qualifiers = [f"target={column}"] if options.target else []
    if options.classes or options.positive is not None or options.negative is not None:
        qualifiers += [" vs ".join(target.class_names)] if target.class_names else []
    raw_cohort.qualify_name(qualifiers)
    if not options.target:  # a missing diagnosis is an error, unless `keep_unlabelled` is set
        for record in raw_cohort.usable_records:
            record.problem = "" if target.is_known(np.array(record.label)) else NO_LABEL


def read_optional_labels(raw_cohort: RawCohort, target: Target, options: CohortOptions) -> None:
    """Read the labels for a stored model's `target`, if available, without excluding any scan."""
    if options.classes is not None or options.keep_unlabelled:
        option = format_option("keep_unlabelled" if options.keep_unlabelled else "classes")
        raise BenchError(
            f"{option} has no effect: every scan is predicted, with the model's classes."
        )
    has_encoding = (options.positive, options.negative) != (None, None)
    if has_encoding and target.column:
        raise BenchError(
            f"{format_option('positive')} is for a model of the diagnosis, not of {target.column}."
        )
    if raw_cohort.built_in and not (target.column or options.target):
        return
    column = options.target or target.column or _find_label_column(raw_cohort, options)
    try:
        values = _get_column_values(raw_cohort, column) if column else []
        label_by_value = _map_values_to_labels(target.class_names, values)
        if not target.column and (values or has_encoding):
            encoding = resolve_label_encoding(values, options, require_both_classes=False)
            label_by_value = encoding.classes
        labels = _encode_labels(raw_cohort, target, values, label_by_value)
    except BenchError as error:
        if has_encoding or options.target or options.column_overrides.get("label"):
            raise BenchError(f"Cannot read the labels of {raw_cohort.name}: {error}") from error
        raw_cohort.notes.append(f"no scores, since no labels were read: {error}")
        labels = []
    raw_cohort.target = target
    raw_cohort.drop_labels()
    for record, label in zip(raw_cohort.records, labels, strict=False):
        record.label = label


def _find_label_column(raw_cohort: RawCohort, options: CohortOptions) -> str:
    """Return the name of the diagnosis column, or "" if there is no unique candidate."""
    if column := options.column_overrides.get("label"):
        return column
    column_names = _list_column_names(raw_cohort)
    indices = find_column_indices(column_names, ["label"])
    indices = indices or find_column_indices(column_names, COLUMN_ROLES["label"])
    return column_names[indices[0]] if len(indices) == 1 else ""


def _get_column_values(raw_cohort: RawCohort, column: str) -> list[str]:
    """Return each record's text in `column`. Age, sex, site and motion use the parsed values."""
    name, column_names = normalize_category(column), _list_column_names(raw_cohort)
    if name in COVARIATES:
        values = [str(getattr(record, name)) for record in raw_cohort.records]
        if any(map(normalize_category, values)):
            return values
    indices = (
        [column_names.index(column)]
        if column in column_names
        else find_column_indices(column_names, [column])
    )
    if len(indices) > 1:
        raise BenchError(f"{raw_cohort.name} has two columns named {column}. Rename one of them.")
    if not indices and raw_cohort.built_in and not column_names:
        raise BenchError(
            f"This copy of {raw_cohort.name} has only {', '.join(COVARIATES)}. For its other "
            f"columns, delete its file in {cache.get_cache_directory()}, and fetch it again."
        )
    if not indices:
        covariates = COVARIATES if raw_cohort.built_in else ()
        raise make_unknown_name_error(
            f"column of {raw_cohort.name}", column, [*covariates, *column_names]
        )
    raw_cohort.used_columns["label"] = column_name = column_names[indices[0]]
    return [record.cells.get(column_name, "") for record in raw_cohort.records]


def _set_labels(raw_cohort: RawCohort, target: Target, values: Sequence[str]) -> None:
    raw_cohort.target = target
    label_by_value = _map_values_to_labels(target.class_names, values)
    labels = _encode_labels(raw_cohort, target, values, label_by_value)
    for record, value, label in zip(raw_cohort.records, values, labels, strict=True):
        record.label = label
        if target.class_names and normalize_category(value) and label < 0 and not record.excluded:
            record.excluded = Exclusion(Reason.OTHER_CLASS, str(value))
    _hide_leaking_covariates(raw_cohort)


def _encode_labels(
    raw_cohort: RawCohort, target: Target, values: Sequence[str], label_by_value: Mapping[str, int]
) -> list[float]:
    if target.class_names:
        return [
            label_by_value.get(normalize_category(value), target.missing_label) for value in values
        ]
    return list(_parse_continuous_labels(raw_cohort, target.column, values).tolist())


def _list_column_names(raw_cohort: RawCohort) -> list[str]:
    return list({name: None for record in raw_cohort.records for name in record.cells})


def _make_target(
    raw_cohort: RawCohort, column: str, values: Sequence[str], options: CohortOptions
) -> Target:
    counts = Counter(value.strip() for value in values if normalize_category(value))
    spelling_by_category = {
        normalize_category(value): value for value, _ in reversed(counts.most_common())
    }
    categories = [spelling_by_category[key] for key in sorted(spelling_by_category)]
    content = f"the column {column} has {format_truncated_list(categories, 10) or 'no values'}"
    if len(categories) < 2:
        raise BenchError(f"There is nothing to predict: {content}.")
    names = [
        str(name).strip()
        for name in ensure_list("" if options.classes is None else options.classes)
    ]
    is_regression = list(map(normalize_category, names)) == ["none"]
    if options.positive is not None or options.negative is not None:
        encoding = resolve_label_encoding(values, options)
        names = ["+".join(encoding.controls), "+".join(encoding.patients)]
    elif is_regression or (not names and is_numeric_column(categories)):
        if not is_regression:
            _check_not_class_codes(column, _parse_continuous_labels(raw_cohort, column, values))
        return ContinuousTarget(column)
    names = names or categories
    parts = [
        normalize_category(part) for name in names for part in _split_pooled_class(name, values)
    ]
    if missing_parts := [part for part in parts if part not in spelling_by_category]:
        raise BenchError(f"No subject has the class {missing_parts[0]}: {content}.")
    if len(set(parts)) < len(parts) or not 2 <= len(names) <= MAX_CLASS_COUNT:
        raise BenchError(
            f"{format_option('classes')} takes 2 to {MAX_CLASS_COUNT} classes, each named once; "
            f"{content}."
        )
    return (BinaryTarget if len(names) == 2 else MulticlassTarget)(column, tuple(names))


def _check_not_class_codes(column: str, numbers: Array) -> None:
    """Raise `BenchError` if `numbers` are few integers, and so may be classes or continuous."""
    distinct_values = np.unique(numbers[~np.isnan(numbers)]).tolist()
    are_integers = all(number.is_integer() for number in distinct_values)
    if are_integers and len(distinct_values) <= MAX_CODE_COUNT:
        code_list = ",".join(f"{number:g}" for number in distinct_values)
        raise BenchError(
            f"The column {column} has only the integers {code_list}. For classification, set "
            f"{format_option('classes', code_list)}. For regression, set "
            f"{format_option('classes', 'none')}."
        )


def _parse_continuous_labels(raw_cohort: RawCohort, column: str, values: Sequence[str]) -> Array:
    if normalize_category(column) in ("age", "motion"):
        parsed_values = np.array(
            [getattr(record, normalize_category(column)) for record in raw_cohort.records]
        )
        if not np.isnan(parsed_values).all():
            return parsed_values
    subjects = [record.subject for record in raw_cohort.records]
    advice = f"If the column holds classes, name them with {format_option('classes')}."
    return parse_numeric_column(values, column).get_valid_values(subjects, advice)


def _split_pooled_class(name: str, values: Sequence[str]) -> list[str]:
    """Split the class `name` A+B into A and B, unless `values` contain A+B itself."""
    is_literal = normalize_category(name) in map(normalize_category, values)
    return [name] if is_literal else name.split("+")


def _map_values_to_labels(class_names: Sequence[str], values: Sequence[str]) -> dict[str, int]:
    classes = enumerate(class_names)
    return {
        normalize_category(part): label
        for label, name in classes
        for part in _split_pooled_class(name, values)
    }


def _hide_leaking_covariates(raw_cohort: RawCohort) -> None:
    """Clear the covariates that match the target by name or by value, as age does age_group."""
    target, records = raw_cohort.target, raw_cohort.records
    labels = np.array([record.label for record in records])
    for name in COVARIATES:
        values = np.array([getattr(record, name) for record in records])
        is_complete = is_known(values) & target.is_known(labels)
        is_target = normalize_category(target.column) == name
        if is_target or _leaks_target(name, values[is_complete], labels[is_complete]):
            for record in records:
                setattr(record, name, COVARIATE_DEFAULTS[name])
            raw_cohort.notes.append(f"{name} is hidden from the methods: it leaks the target")


def _leaks_target(name: str, values: Array, labels: Array) -> bool:
    label_count = len(np.unique(labels))
    if label_count < 2 or len(np.unique(values)) < 2:
        return False
    if name == "site":  # single-class sites are a confound, which must remain detectable
        return determines_labels(values, labels) and len(np.unique(values)) == label_count
    if values.dtype.kind == labels.dtype.kind == "f":
        correlation = np.corrcoef(values, labels)[0, 1]
        return abs(correlation) > MAX_TARGET_CORRELATION or determines_labels(values, labels)
    return determines_labels(values, labels)
