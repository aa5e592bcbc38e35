"""Loading of datasets: built-in cohorts, manifests, BIDS derivatives and arrays."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.core.errors import BenchError, format_truncated_list, validate_choice
from bench.core.options import ensure_list, format_option, list_options
from bench.core.threads import limit_blas_threads
from bench.datasets.atlases.geometry import has_geometry
from bench.datasets.builtin.abide import Abide
from bench.datasets.builtin.abide_pcp import AbidePcp
from bench.datasets.builtin.adhd import Adhd, AdhdFull
from bench.datasets.builtin.base import BuiltInCohort
from bench.datasets.builtin.cnp import Cnp
from bench.datasets.builtin.synthetic import Synthetic
from bench.datasets.cohort import Cohort
from bench.datasets.exclusions import Reason
from bench.datasets.limits import MIN_PREDICTION_TIMEPOINTS
from bench.datasets.options import (
    ARRAYS,
    BIDS_DIRECTORY,
    LOADED,
    MANIFEST,
    WORKBOOK,
    CohortOptions,
    get_source_types,
)
from bench.datasets.paths import expand_user_path
from bench.datasets.preparation.screening import assemble_cohort, screen_records, to_raw_cohort
from bench.datasets.preparation.target_column import read_optional_labels, read_target
from bench.datasets.raw_cohort import RawCohort
from bench.datasets.readers.formats.files import is_workbook
from bench.datasets.readers.manifest import read_arrays, read_manifest
from bench.datasets.readers.phenotypes.row_selection import select_records
from bench.datasets.readers.roi_selection import select_rois
from bench.datasets.targets import DEFAULT_TARGET, Target
from bench.datasets.validation import summary

if TYPE_CHECKING:
    import pandas as pd

_COHORTS: tuple[BuiltInCohort, ...] = (
    Abide(),
    AbidePcp(),
    Adhd(),
    AdhdFull(),
    Cnp(),
    Synthetic(),
)
BUILT_IN = {cohort.name: cohort for cohort in _COHORTS}


def list_cohorts() -> pd.DataFrame:
    """Return the built-in cohorts, and whether each is available without a download."""
    import pandas as pd

    rows = [(name, cohort.is_ready(), cohort.description) for name, cohort in BUILT_IN.items()]
    return pd.DataFrame(rows, columns=["dataset", "ready", "description"])


def get_citation(cohort: Cohort) -> str:
    """Return the citation of a public cohort for a methods paragraph, or "" for other cohorts."""
    name = cohort.key_name.partition("[")[0]
    return BUILT_IN[name].citation if cohort.built_in and name in BUILT_IN else ""


def fetch_cohort(
    name: str, sources: str | Path | Sequence[str | Path], options: CohortOptions
) -> Cohort:
    """Cache and load the public cohort `name`.

    `sources` are directories, archives or URLs. If it is empty, the default URLs are used.
    """
    name = validate_choice("cohort", name, BUILT_IN)
    _check_applicable_options(options, [name])
    if sources:
        locations = [sources] if isinstance(sources, str | Path) else sources
        BUILT_IN[name].fetch([str(location) for location in locations], options)
    return load_dataset(name, options)


def load_dataset(dataset: Any, options: CohortOptions) -> Cohort:
    """Load a built-in cohort by name, a manifest or derivatives by path, or a DataFrame."""
    (name,) = options.parse_names(1)
    return _build_cohort(dataset, _screen_datasets([dataset], options)[0], name)


def parse_datasets(datasets: Any) -> list[Any]:
    """Convert one dataset, a sequence of datasets or comma-separated names to a list."""
    if isinstance(datasets, str) and expand_user_path(datasets).exists():
        return [datasets]  # a path may contain a comma
    if not ensure_list(datasets):
        raise BenchError(
            f"No dataset was specified. Pass a manifest, or one of {', '.join(BUILT_IN)}."
        )
    return ensure_list(datasets)


def load_datasets(datasets: Any, options: CohortOptions, labelled: bool = True) -> list[Cohort]:
    """Load several datasets, and drop duplicates.

    Parameters
    ----------
    datasets : object
        The datasets, in any form that `parse_datasets` accepts.
    options : CohortOptions
        Each provided option must apply to at least one of `datasets`.
    labelled : bool
        Whether to read the labels.
    """
    datasets = parse_datasets(datasets)
    if not labelled:
        _check_no_label_options(options, "pre-training reads no labels")
        datasets = [
            dataset.without_labels() if isinstance(dataset, Cohort) else dataset
            for dataset in datasets
        ]
    names = options.parse_names(len(datasets))
    raw_cohorts = _screen_datasets(datasets, options, labelled)
    unique_cohorts = {
        (cohort.name, cohort.origin, cohort.part, cohort.fingerprint): cohort
        for cohort in map(_build_cohort, datasets, raw_cohorts, names, strict=True)
    }
    name_counts = Counter(key[:3] for key in unique_cohorts)
    return [
        cohort.with_part_hash() if name_counts[key[:3]] > 1 else cohort
        for key, cohort in unique_cohorts.items()
    ]


@limit_blas_threads()
def make_cohort_from_arrays(
    series: Iterable[Any],
    labels: Any,
    name: str,
    roi_names: Sequence[str] | None,
    columns: Mapping[str, Any],
    options: CohortOptions,
) -> Cohort:
    """Build a cohort from in-memory scans.

    Parameters
    ----------
    series : iterable of array-like or DataFrame
        One time series or connectivity matrix per scan.
    labels : array-like of shape (scan_count,) or None
        The label of each scan.
    name : str
        The name of the cohort.
    roi_names : sequence of str or None
        The name of each ROI.
    columns : mapping of str to object
        Manifest columns by role. Each is a scalar, one value per scan, or None.
    options : CohortOptions
        The loading options.
    """
    _check_applicable_options(options, [ARRAYS])
    if labels is None and not options.target:
        _check_no_label_options(options, "no labels were provided")
    provided_columns = {
        role: values for role, values in {**columns, "label": labels}.items() if values is not None
    }
    names = None if roi_names is None else [str(roi_name) for roi_name in roi_names]
    raw_cohort = read_arrays(name, series, provided_columns, names, options)
    if options.has_custom_target:
        read_target(raw_cohort, options, label_column=None if labels is None else "label")
    _check_unused_options(options, [raw_cohort])
    screened = screen_records(raw_cohort, options)
    cohort = _rename_and_log(assemble_cohort(screened), screened)
    return replace(cohort, origin=cohort.fingerprint)


@limit_blas_threads()
def load_cohort_for_model(
    dataset: Any,
    options: CohortOptions,
    roi_count: int,
    timepoint_count: int | None,
    min_timepoint_count: int = MIN_PREDICTION_TIMEPOINTS,
    target: Target = DEFAULT_TARGET,
) -> Cohort:
    """Load new scans as the input of a trained model, with their labels if they have any.

    Parameters
    ----------
    dataset : object
        One dataset, in any form that `load_dataset` accepts.
    options : CohortOptions
        The loading options.
    roi_count : int
        The number of ROIs that the model expects.
    timepoint_count : int or None
        The scan length that the model expects, or None if it uses each scan at full length.
    min_timepoint_count : int
        The minimum scan length if `timepoint_count` is None.
    target : Target
        The model's prediction target, which determines how the labels are encoded.
    """
    _check_applicable_options(options, [detect_source_type(dataset)])
    (name,) = options.parse_names(1)
    if isinstance(dataset, Cohort):
        return dataset.rename(name)
    if timepoint_count and options.length:
        raise BenchError(
            f"The model fixes the length at {timepoint_count} time points. "
            f"Omit {format_option('length')}."
        )
    if not timepoint_count and options.pad:
        raise BenchError(f"The model uses each scan at full length. Omit {format_option('pad')}.")
    # With `atlas`, the scans may have other ROIs than the model, which is then mapped to them.
    expected_roi_count = None if options.atlas else roi_count
    raw_cohort = _read_dataset(dataset, options, labelled=False, roi_count=expected_roi_count)
    read_optional_labels(raw_cohort, target, options)
    _check_unused_options(options, [raw_cohort])
    shapes = [record.values.shape for record in raw_cohort.usable_records if record.is_read]
    has_other_rois = shapes and all(column_count != roi_count for _, column_count in shapes)
    if has_other_rois and not (has_geometry(raw_cohort.atlas) or raw_cohort.problems):
        raise BenchError(
            f"{raw_cohort.name} uses a different atlas than the model: its scans are "
            f"{shapes[0][0]} × {shapes[0][1]}, and the model has {roi_count} ROIs. To map "
            f"between the atlases, pass that of the scans as {format_option('atlas')}."
        )
    if options.length and options.length < min_timepoint_count:
        raise BenchError(
            f"The model needs {min_timepoint_count} time points, which is more than "
            f"{format_option('length', options.length)}."
        )
    screened = screen_records(
        replace(raw_cohort, length=timepoint_count or raw_cohort.length),
        options,
        min_timepoint_count,
    )
    # Scans below a built-in cohort's own length are excluded by its definition, not by the model.
    defined_length = raw_cohort.length or 0
    short_scans = [
        f"{record.subject} has {record.timepoint_count}"
        for record in screened.excluded_records
        if record.is_excluded_for(Reason.TOO_SHORT) and record.timepoint_count >= defined_length
    ]
    if short_scans and not (options.pad or options.length or options.skip_unreadable):
        raise BenchError(
            f"Scans are too short: the model needs {timepoint_count or min_timepoint_count} time "
            f"points, and {format_truncated_list(short_scans)}. Exclude them with "
            f"{format_option('skip_unreadable', True)}."
        )
    return _rename_and_log(assemble_cohort(screened), screened, name)


def screen_dataset(dataset: Any, options: CohortOptions) -> RawCohort:
    """Read every scan of `dataset`, and mark each as usable, excluded or invalid."""
    (name,) = options.parse_names(1)
    (raw_cohort,) = _screen_datasets([dataset], options)
    return replace(raw_cohort, name=name or raw_cohort.name)


@limit_blas_threads()
def _screen_datasets(
    datasets: Sequence[Any], options: CohortOptions, labelled: bool = True
) -> list[RawCohort]:
    _check_applicable_options(options, [detect_source_type(dataset) for dataset in datasets])
    raw_cohorts = [
        to_raw_cohort(dataset)
        if isinstance(dataset, Cohort)
        else screen_records(_read_dataset_with_target(dataset, options, labelled), options)
        for dataset in datasets
    ]
    _check_unused_options(options, raw_cohorts)
    return raw_cohorts


def _read_dataset_with_target(dataset: Any, options: CohortOptions, labelled: bool) -> RawCohort:
    raw_cohort = _read_dataset(dataset, options, labelled and not options.target)
    if not labelled:
        raw_cohort.drop_labels()
    elif options.has_custom_target:
        read_target(raw_cohort, options)
    return raw_cohort


def _read_dataset(
    dataset: Any, options: CohortOptions, labelled: bool = True, roi_count: int | None = None
) -> RawCohort:
    source_type = detect_source_type(dataset)
    if source_type in BUILT_IN:
        raw_cohort = BUILT_IN[source_type].load_raw_cohort(options)
        if options.where:
            select_records(raw_cohort, options)
        select_rois(raw_cohort, options.roi_indices)
    elif source_type == BIDS_DIRECTORY:
        from bench.datasets.readers.bids import read_derivatives

        raw_cohort = read_derivatives(expand_user_path(dataset), options, labelled, roi_count)
    else:
        source = expand_user_path(dataset) if isinstance(dataset, str | Path) else dataset
        raw_cohort = read_manifest(source, options, labelled, roi_count)
    if ranges := [f"{first}-{last}" for first, last in options.roi_ranges]:
        raw_cohort.qualify_name([f"only-rois={'+'.join(ranges)}"])
    return raw_cohort


def _build_cohort(dataset: Any, raw_cohort: RawCohort, name: str) -> Cohort:
    if isinstance(dataset, Cohort):
        return _rename_and_log(dataset, raw_cohort, name)
    cohort = _rename_and_log(assemble_cohort(raw_cohort), raw_cohort, name)
    # All cohorts from DataFrames have the same name, so a hash distinguishes them.
    return cohort if isinstance(dataset, str | Path) else cohort.with_part_hash()


def _rename_and_log(cohort: Cohort, raw_cohort: RawCohort, name: str = "") -> Cohort:
    cohort = cohort.rename(name)
    summary.log_summary(replace(raw_cohort, name=cohort.name), cohort)
    return cohort


def detect_source_type(dataset: Any) -> str:
    """Return a built-in cohort's name, `MANIFEST`, `WORKBOOK`, `BIDS_DIRECTORY` or `LOADED`."""
    if isinstance(dataset, Cohort):
        return LOADED
    if isinstance(dataset, str | Path):
        path = expand_user_path(dataset)
        if str(dataset).lower() in BUILT_IN or not (path.exists() or path.suffix):
            return validate_choice("cohort", str(dataset), BUILT_IN)
        if path.is_dir():
            return BIDS_DIRECTORY
        return WORKBOOK if is_workbook(path) else MANIFEST
    if hasattr(dataset, "items"):
        return MANIFEST
    raise BenchError(
        f"A dataset must be a name, a manifest or a cohort, not {type(dataset).__name__}. "
        "Use bench.make_cohort to build a cohort from arrays."
    )


def _check_applicable_options(options: CohortOptions, source_types: Sequence[str]) -> None:
    """Reject options that apply to none of `source_types`.

    A silently ignored option would misrepresent the data that a run used.
    """
    for name in options.provided_options:
        if LOADED in source_types and name != "name":
            raise BenchError(
                f"A loaded cohort is immutable: pass {format_option(name)} to load_cohort or "
                "make_cohort instead."
            )
        supported_types = list(get_source_types(name))
        if supported_types and set(supported_types).isdisjoint(source_types):
            if MANIFEST in supported_types:  # in the message, it implies its other forms
                supported_types = [
                    source_type
                    for source_type in supported_types
                    if source_type not in (WORKBOOK, ARRAYS)
                ]
            raise BenchError(
                f"{format_option(name)} applies to {' or '.join(supported_types)}, and has no "
                f"effect on {' or '.join(sorted(set(source_types)))}."
            )


def _check_unused_options(options: CohortOptions, raw_cohorts: Sequence[RawCohort]) -> None:
    """Reject options that had no effect on the content of `raw_cohorts`."""
    has_series = [raw_cohort.has_series for raw_cohort in raw_cohorts]
    series_options = [
        name
        for name in list_options(CohortOptions, "series_only")
        if name in options.provided_options
    ]
    if series_options and not any(has_series):
        raise BenchError(
            f"{format_option(series_options[0])} applies to time series, but "
            f"{raw_cohorts[0].name} contains connectivity matrices."
        )
    if (
        options.matrices
        and all(has_series)
        and any(raw_cohort.usable_records for raw_cohort in raw_cohorts)
    ):
        raise BenchError(
            f"{format_option('matrices', options.matrices)} has no effect: the scans of "
            f"{raw_cohorts[0].name} are not square and symmetric, so they are time series."
        )
    if options.tr and not any(raw_cohort.took_tr for raw_cohort in raw_cohorts):
        raise BenchError(
            f"{format_option('tr', options.tr)} has no effect: the manifest has a TR for every "
            f"scan. Omit it, or ignore that column with {format_option('column', 'tr=none')}."
        )


def _check_no_label_options(options: CohortOptions, reason: str) -> None:
    """Reject options that read labels. `reason` explains why no labels are read."""
    label_options = list_options(CohortOptions, "reads_labels")
    provided = [format_option(name) for name in label_options if name in options.provided_options]
    if label_column := options.column_overrides.get("label"):
        provided.append(format_option("column", f"label={label_column}"))
    if provided:
        raise BenchError(f"{provided[0]} has no effect: {reason}.")
