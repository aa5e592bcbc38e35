"""Screening of a `RawCohort`: inclusion rules, the common length, and conversion to a `Cohort`."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError, format_truncated_list, validate_choice
from bench.core.options import ensure_list, format_option, list_options
from bench.datasets.cohort import Cohort, ScanDetails
from bench.datasets.exclusions import Exclusion, Reason
from bench.datasets.identity.duplicates import mark_duplicates
from bench.datasets.identity.similar_ids import resolve_similar_ids
from bench.datasets.limits import MAX_ROIS, MAX_TIMEPOINTS, MIN_ROIS, MIN_TIMEPOINTS
from bench.datasets.normalization import make_id_key, normalize_category
from bench.datasets.options import CohortOptions
from bench.datasets.preparation.censoring import drop_censored_volumes
from bench.datasets.preparation.lengths import find_sites_to_equalize
from bench.datasets.preparation.processing import check_processing
from bench.datasets.preparation.runs import join_runs
from bench.datasets.raw_cohort import NO_LABEL, RawCohort, Record
from bench.datasets.scans import COVARIATE_DEFAULTS, Scans, resize_series

LENGTH_CONFOUNDED = "length differs between the classes"


def screen_records(
    raw_cohort: RawCohort, options: CohortOptions, min_length: int | None = None
) -> RawCohort:
    """Apply the inclusion rules, join runs and set the common length.

    Parameters
    ----------
    raw_cohort : RawCohort
    options : CohortOptions
    min_length : int, optional
        For prediction with a stored model: keep every scan with at least this many time points,
        regardless of the other scans' lengths.

    Returns
    -------
    RawCohort
        A copy in which every unusable record has an exclusion or a problem.
    """
    screened = replace(
        raw_cohort,
        records=sorted((replace(record) for record in raw_cohort.records), key=_make_sort_key),
        problems=[*raw_cohort.problems],
        warnings=[*raw_cohort.warnings],
        notes=[*raw_cohort.notes],
    )
    if options.keep_unlabelled:
        _keep_unlabelled(screened)
    _screen_signals(screened)
    _exclude_sites(screened, options)
    low_quality_records = _exclude_by_quality(screened, options)
    labels = np.array([record.label for record in screened.usable_records])
    has_labels = screened.target.is_known(labels).any()
    # Scans to predict are not split into folds, and a built-in cohort has one pipeline.
    is_checked = bool(has_labels) and min_length is None and not screened.built_in
    resolve_similar_ids(screened, None if screened.built_in else options.similar_ids, is_checked)
    _screen_labels(screened, low_quality_records)
    if options.skip_unreadable:
        for record in screened.records:
            if record.problem:
                record.excluded, record.problem = Exclusion(Reason.UNREADABLE, record.problem), ""
    run_lengths = [record.timepoint_count for record in screened.usable_records]
    if options.runs != "separate":
        join_runs(screened, equalize=min_length is None)
    if not screened.has_series:
        screened.length = 0
        options = replace(options, length=None, pad=False)  # these apply to other datasets only
    elif screened.usable_records:
        _set_common_length(screened, options, min_length or _compute_min_length(run_lengths))
        if min_length is None:
            _truncate_if_confounded(screened)
    # Only exact copies affect a built-in cohort's folds, on which published results depend.
    is_user_cohort = not screened.built_in
    mark_duplicates(
        screened.usable_records, use_fingerprints=is_user_cohort, allow_noise=is_user_cohort
    )
    if is_checked and screened.usable_records and not screened.problems:
        check_processing(screened, options.assume_equal_processing)
    if not screened.usable_records:
        screened.problems.append(_describe_empty_cohort(screened))
    provided_options = options.provided_options
    if options.runs == "separate":
        screened.qualify_name(["runs=separate"])
    names = list_options(CohortOptions, "in_cohort_name")
    screened.qualify_name(
        [
            _format_qualifier(name, provided_options[name])
            for name in names
            if name in provided_options
        ]
    )
    return screened


def _describe_empty_cohort(raw_cohort: RawCohort) -> str:
    """Return the reasons why no scan is usable, the most frequent first."""
    records = raw_cohort.records
    reasons_by_type = defaultdict(list)
    for record in records:
        if record.problem:
            reasons_by_type[record.problem].append(record.problem)
        elif record.excluded:
            reasons_by_type[str(record.excluded.reason)].append(str(record.excluded))
    counts = [
        f"{descriptions[0] if len(set(descriptions)) == 1 else reason_type} "
        f"({len(descriptions):,} of {len(records):,})"
        for reason_type, descriptions in sorted(
            reasons_by_type.items(), key=lambda item: (-len(item[1]), item[0])
        )
    ]
    return "no scan is left" + (f": {format_truncated_list(counts, 3, '; ')}" if counts else "")


def _make_sort_key(record: Record) -> tuple[int, str, str]:
    """Return a key that sorts by ID, with integers in numeric order, regardless of row order."""
    id_key = make_id_key(record.subject)
    return len(id_key), id_key, record.file


def _format_qualifier(option: str, value: object) -> str:
    flag = option.replace("_", "-")
    if value is True:
        return flag
    return f"{flag}={'+'.join(map(str, ensure_list(value)))}"


def _keep_unlabelled(raw_cohort: RawCohort) -> None:
    unlabelled_records = [record for record in raw_cohort.records if record.problem == NO_LABEL]
    if not unlabelled_records:
        raise BenchError(
            f"{format_option('keep_unlabelled', True)} has no effect: {raw_cohort.name} "
            "has no otherwise usable scan without a label."
        )
    for record in unlabelled_records:
        record.problem = ""
    raw_cohort.qualify_name(["keep-unlabelled"])


def _screen_signals(raw_cohort: RawCohort) -> None:
    loaded_scans = [
        (record, record.values) for record in raw_cohort.usable_records if record.is_read
    ]
    roi_counts = Counter(series.shape[1] for _, series in loaded_scans)
    for record, series in loaded_scans:
        timepoint_count, roi_count = series.shape
        most_common_count = roi_counts.most_common(1)[0][0]
        if roi_count != most_common_count:
            record.problem = f"has {roi_count} ROIs where most scans have {most_common_count}"
        elif not MIN_ROIS <= roi_count <= MAX_ROIS:
            record.problem = f"has {roi_count} ROIs; the limits are {MIN_ROIS} and {MAX_ROIS:,}"
        elif timepoint_count > MAX_TIMEPOINTS:
            record.problem = f"has {timepoint_count:,} time points; the limit is {MAX_TIMEPOINTS:,}"
        elif raw_cohort.has_series:
            record.series = drop_censored_volumes(series)
            record.censored = timepoint_count - record.timepoint_count
            record.problem = _describe_invalid_values(record.series)


def _describe_invalid_values(series: Array) -> str:
    if len(series) == 0:
        return "has no signal: every volume is constant or missing across all ROIs"
    is_finite = np.isfinite(series)
    incomplete_rois = [] if is_finite.all() else np.flatnonzero(~is_finite.all(axis=0)).tolist()
    # An ROI that is missing throughout was not covered by the scan, and counts as constant.
    invalid_rois = [str(roi + 1) for roi in incomplete_rois if not np.isnan(series[:, roi]).all()]
    if invalid_rois:
        roi_numbers = format_truncated_list(invalid_rois)
        return f"has NaN or infinite values at some time points of ROI {roi_numbers}"
    if len(series) > 1 and not ((series != series[0]) & is_finite).any():
        return "every ROI is constant or missing"
    return ""


def _exclude_sites(raw_cohort: RawCohort, options: CohortOptions) -> None:
    sites = sorted({record.site for record in raw_cohort.records} - {""})

    def resolve_sites(names: str | Sequence[str] | None) -> set[str]:
        if names and not sites:
            raise BenchError(f"Cannot select sites: {raw_cohort.name} has no site information.")
        return {validate_choice("site", str(name), sites) for name in ensure_list(names or "")}

    included_sites, excluded_sites = (
        resolve_sites(options.only_sites),
        resolve_sites(options.exclude_sites),
    )
    for record in raw_cohort.usable_records:
        if record.site in excluded_sites or (included_sites and record.site not in included_sites):
            record.excluded = Exclusion(Reason.SITE_EXCLUDED)


def _exclude_by_quality(raw_cohort: RawCohort, options: CohortOptions) -> list[Record]:
    """Apply `max_motion` and `exclude_failed_qc`, and return the records that they exclude."""
    if options.max_motion is not None and all(
        np.isnan(record.motion) for record in raw_cohort.records
    ):
        raise BenchError(
            f"{format_option('max_motion')} needs head motion, which {raw_cohort.name} does not "
            "provide."
        )
    if options.exclude_failed_qc and not raw_cohort.has_qc:
        raise BenchError(
            f"{format_option('exclude_failed_qc', True)} needs quality control ratings, which "
            f"{raw_cohort.name} does not provide. Add a column qc to the manifest, or select "
            f"another with {format_option('column', 'qc=NAME')}."
        )
    candidates = raw_cohort.usable_records
    for record in candidates:
        if options.max_motion is not None and record.motion > options.max_motion:
            record.excluded = Exclusion(Reason.HEAD_MOTION, f"{options.max_motion:g} mm")
        elif options.exclude_failed_qc and record.failed_qc:
            record.excluded = Exclusion(Reason.FAILED_QC)
    return [record for record in candidates if record.excluded]


def _screen_labels(raw_cohort: RawCohort, low_quality_records: list[Record]) -> None:
    """Flag subjects with conflicting labels in a session, counting `low_quality_records` too."""
    if normalize_category(raw_cohort.target.column) == "motion":
        return  # head motion is measured per run
    records = raw_cohort.usable_records + low_quality_records
    is_known = raw_cohort.target.is_known(np.array([record.label for record in records]))
    records_by_subject = defaultdict(list)
    for record in compress(records, is_known):
        records_by_subject[record.normalized_subject_id].append(record)
    for subject_records in records_by_subject.values():
        if problem := _describe_label_conflict(raw_cohort, subject_records):
            for record in subject_records:
                if record.is_usable:
                    record.problem = problem


def _describe_label_conflict(raw_cohort: RawCohort, records: list[Record]) -> str:
    """Describe a conflict in one subject's labels that sessions do not explain, or return ""."""
    labels = sorted({record.label for record in records})
    if len(labels) == 1:
        return ""
    target = raw_cohort.target
    if not target.class_names:
        values = format_truncated_list([f"{label:g}" for label in labels])
        problem = f"has the {target.column} values {values}"
    elif target.column:
        problem = f"is listed in the classes {' and '.join(map(raw_cohort.get_class_name, labels))}"
    else:
        problem = "is listed both as a patient and as a control"
    sites = sorted({record.site for record in records} - {""})
    label_counts = Counter(
        session for session, _ in {(record.normalized_session, record.label) for record in records}
    )
    session, label_count = max(sorted(label_counts.items()), key=lambda item: item[1])
    are_sessions_distinct = label_count == 1 and "" not in label_counts
    # A continuous target, such as age, also changes in subjects rescanned at another site.
    if len(sites) > 1 and (target.class_names or not are_sessions_distinct):
        return (
            f"{problem}, at the sites {format_truncated_list(sites)}; if each site numbers its "
            "own subjects, prefix their IDs with the site"
        )
    if are_sessions_distinct:
        return ""
    if "" not in label_counts:
        return f"{problem}, within session {session}"
    scan_ids = sorted({record.subject for record in records})
    if len(scan_ids) > 1:
        problem += f"; {format_truncated_list(scan_ids)} are treated as one subject"
    return f"{problem}; if these scans are of different sessions, name each in a session column"


def _compute_min_length(run_lengths: list[int]) -> float:
    """Return the length below which outliers are excluded rather than reducing the common length.

    It is based on runs, so a subject with one complete run is not an outlier among those with two.
    """
    return 0.75 * float(np.quantile(run_lengths, 0.1, method="higher"))


def _truncate_if_confounded(raw_cohort: RawCohort) -> None:
    records = raw_cohort.usable_records
    lengths = np.array([max(record.timepoint_count, raw_cohort.length or 0) for record in records])
    confounded_sites = (
        [] if raw_cohort.cut_reason else find_sites_to_equalize(raw_cohort, records, lengths)
    )
    if confounded_sites is None:
        raw_cohort.cut_reason = LENGTH_CONFOUNDED
        return
    sites = np.array([record.site for record in records])
    for site in confounded_sites:
        min_length = lengths[sites == site].min()
        for index in np.flatnonzero(sites == site):
            records[index].series = records[index].values[:min_length]
        raw_cohort.notes.append(
            f"at {site or 'no site'}, {LENGTH_CONFOUNDED}: its scans are truncated to "
            f"{min_length} time points"
        )


def _set_common_length(raw_cohort: RawCohort, options: CohortOptions, min_length: float) -> None:
    lengths = [record.timepoint_count for record in raw_cohort.usable_records]
    length = options.length or raw_cohort.length
    if length is None:
        length = min(
            (count for count in lengths if count >= min_length), default=math.ceil(min_length)
        )
    if not MIN_TIMEPOINTS <= length <= MAX_TIMEPOINTS:
        suffix = (
            " after censoring"
            if any(record.censored for record in raw_cohort.usable_records)
            else ""
        )
        raw_cohort.problems.append(
            f"scans have {length} time points{suffix}; "
            f"the limits are {MIN_TIMEPOINTS} and {MAX_TIMEPOINTS:,}"
        )
    raw_cohort.length = length
    if options.length:
        raw_cohort.cut_reason = "--length"  # stored with the results, so not `format_option`
    for record in raw_cohort.usable_records:
        if record.timepoint_count < (MIN_TIMEPOINTS if options.pad else length):
            detail = f"{record.timepoint_count} time points of {length}"
            if record.censored:
                detail += f", after {record.censored} were censored"
            record.excluded = Exclusion(Reason.TOO_SHORT, detail)


def assemble_cohort(screened: RawCohort) -> Cohort:
    """Convert `screened` to a `Cohort`, or raise a `BenchError` that lists its problems."""
    problems = [*screened.problems]
    for record in screened.records:
        if record.problem:
            file = f" ({record.file})" if record.file else ""
            problems.append(f"{record.subject}{file}: {record.problem}")
    if problems:
        problem_list = format_truncated_list(problems, 10, "\n  ")
        advice = "`bench data check` lists every problem"
        if len(problems) > len(screened.problems):
            advice += f", and {format_option('skip_unreadable', True)} excludes the affected scans"
        raise BenchError(f"Cannot use {screened.name}:\n  {problem_list}\n{advice}.")
    return to_cohort(screened)


def to_cohort(screened: RawCohort) -> Cohort:
    """Convert the usable records of `screened` to a `Cohort`, ignoring any problems."""
    records = screened.usable_records
    return Cohort(
        name=screened.name,
        scans=_make_scans(screened),
        subjects=np.array([record.subject for record in records]),
        labels=np.array([record.label for record in records]),
        atlas=screened.atlas,
        diagnosis=screened.diagnosis,
        origin=screened.origin,
        exclusions=tuple(
            (record.subject, record.excluded) for record in screened.records if record.excluded
        ),
        built_in=screened.built_in,
        details=tuple(_make_details(record, screened.built_in) for record in records),
        cut_reason=screened.cut_reason,
        target=screened.target,
    )


def _make_scans(screened: RawCohort) -> Scans:
    records, length = screened.usable_records, screened.length
    assert length is not None
    roi_count = records[0].values.shape[1]
    fields = {name: [getattr(record, name) for record in records] for name in COVARIATE_DEFAULTS}
    if not screened.has_series:
        return Scans.from_matrices([record.values for record in records], roi_count, **fields)
    series = []
    for record in records:
        # Only the `pad` option admits a scan that is shorter than the common length.
        timepoint_count = length if screened.cut_reason else max(length, record.timepoint_count)
        series.append(resize_series(_fill_nan(record.values), timepoint_count))
    return Scans.from_series(series, length, roi_count, **fields)


def _make_details(record: Record, built_in: bool) -> ScanDetails:
    return ScanDetails(
        family=record.family,
        subject_id=record.person_id,
        session=record.session or record.normalized_session,
        recorded_length=record.timepoint_count,
        former_tr=record.former_tr,
        column_values=record.cells,
        name="" if built_in else record.name or record.file,
        copy_marks=tuple(record.copy_marks),
    )


def _fill_nan(series: Array) -> Array:
    """Replace the NaN of uncovered ROIs by zero. Screening has rejected any other NaN."""
    series = series.astype(np.float32, copy=False)
    return np.nan_to_num(series) if np.isnan(series[0]).any() else series


def to_raw_cohort(cohort: Cohort) -> RawCohort:
    """Convert `cohort` back to a screened `RawCohort`, for summaries and validation."""
    fields = {name: getattr(cohort.scans, name).tolist() for name in COVARIATE_DEFAULTS}
    fields |= {"subject": cohort.subjects.tolist(), "label": cohort.labels.tolist()}
    fields["person_id"] = [scan.subject_id for scan in cohort.details]
    fields["session"] = cohort.sessions.tolist()
    fields["series" if cohort.scans.has_series else "matrix"] = cohort.scans.series
    records = [
        Record(**{name: values[index] for name, values in fields.items()})
        for index in range(len(cohort))
    ]
    records += [
        Record(subject, cohort.target.missing_label, excluded=exclusion)
        for subject, exclusion in cohort.exclusions
    ]
    return RawCohort(
        cohort.name,
        records,
        cohort.atlas,
        built_in=cohort.built_in,
        length=cohort.scans.points,
        cut_reason=cohort.cut_reason,
        target=cohort.target,
        has_series=cohort.scans.has_series,
    )
