"""Joining of a subject's runs within a session into one scan."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from bench.core.arrays import Array
from bench.core.options import format_option
from bench.datasets.exclusions import Exclusion, Reason
from bench.datasets.identity.duplicates import mark_duplicates
from bench.datasets.limits import MIN_TIMEPOINTS
from bench.datasets.normalization import (
    extract_task,
    make_natural_sort_key,
    normalize_scan_id,
    normalize_subject_id,
)
from bench.datasets.preparation.lengths import find_sites_to_equalize
from bench.datasets.raw_cohort import RawCohort, Record

_RUN_SUFFIX = re.compile(r"(?i)[\W_]+run[\W_]?\d+")


def join_runs(raw_cohort: RawCohort, equalize: bool) -> None:
    """Replace the usable runs of each session by one record, at the index of the first.

    With `equalize`, equal numbers of matrices are averaged where the run count predicts the label.
    """
    sessions = defaultdict(list)
    for record in raw_cohort.usable_records:
        sessions[_make_session_key(record)].append(record)
    multi_run_sessions = [
        sorted(runs, key=_make_run_sort_key) for runs in sessions.values() if len(runs) > 1
    ]
    if not multi_run_sessions:
        return
    # Mark duplicate runs first, since they are undetectable in an average of matrices.
    runs_to_search = [
        record
        for record in raw_cohort.usable_records
        if record.series is None or record.timepoint_count >= MIN_TIMEPOINTS
    ]
    mark_duplicates(runs_to_search, use_fingerprints=False)
    for runs in multi_run_sessions:
        _exclude_short_and_duplicate_runs(runs)
    if equalize and not raw_cohort.has_series:
        _equalize_run_counts(raw_cohort, sessions.values())
    replacements: dict[int, Record | None] = {}
    run_counts = []
    for runs in multi_run_sessions:
        usable_runs = [run for run in runs if run.is_usable]
        if len(usable_runs) > 1:
            replacements |= dict.fromkeys(map(id, usable_runs[1:]))
            replacements[id(usable_runs[0])] = _merge_runs(usable_runs)
            run_counts.append(len(usable_runs))
    records = [replacements.get(id(record), record) for record in raw_cohort.records]
    raw_cohort.records = [record for record in records if record is not None]
    if run_counts:
        operation = "standardised and joined" if raw_cohort.has_series else "averaged"
        raw_cohort.notes.append(
            f"runs of one session are {operation}: {sum(run_counts):,} into {len(run_counts):,} "
            f"({format_option('runs', 'separate')} disables this)"
        )


def concatenate_runs(runs: Sequence[Array]) -> Array:
    """Standardise each ROI within each of `runs`, and concatenate them in the units of the first.

    Single-run scans are not standardised. If joined scans had zero mean and unit variance, a method
    could identify the subjects with several runs, which may leak the label.
    """
    runs = [np.nan_to_num(run).astype(float) for run in runs]
    means = np.array([run.mean(axis=0) for run in runs])
    stds = np.array([np.where(np.ptp(run, axis=0) > 0, run.std(axis=0), 0) for run in runs])
    standardised = [
        (run - mean) / np.where(std > 0, std, np.inf)
        for run, mean, std in zip(runs, means, stds, strict=True)
    ]
    first_covered = (stds > 0).argmax(axis=0), np.arange(stds.shape[1])
    series = np.concatenate(standardised) * stds[first_covered] + means[first_covered]
    return np.asarray(series, dtype=np.float32)


def _make_session_key(record: Record) -> tuple[object, ...]:
    """Return a key that is equal for the runs to join."""
    task = extract_task(record.subject) or extract_task(record.file)
    tr = None if math.isnan(record.tr) else round(record.tr, 3)
    return (
        record.normalized_subject_id,
        record.normalized_session,
        task,
        record.site,
        tr,
        record.label,
    )


def _make_run_sort_key(record: Record) -> tuple[object, ...]:
    """Return a key that sorts by run number, then by file. Arrays keep their input order."""
    return (
        make_natural_sort_key(normalize_scan_id(record.subject)),
        make_natural_sort_key(record.file),
        record.file,
    )


def _exclude_short_and_duplicate_runs(runs: Sequence[Record]) -> None:
    """Exclude runs that are too short to standardise, and all copies of a run but the longest."""
    originals: dict[tuple[str, ...], Record] = {}
    for run in sorted(runs, key=lambda run: -run.timepoint_count):
        if run.series is not None and run.timepoint_count < MIN_TIMEPOINTS:
            run.excluded = Exclusion(
                Reason.TOO_SHORT, f"{run.timepoint_count} time points of {MIN_TIMEPOINTS}"
            )
        elif run.copy_marks in originals:
            run.excluded = Exclusion(Reason.DUPLICATE_RUN, originals[run.copy_marks].display_name)
        elif run.copy_marks:
            originals[run.copy_marks] = run


def _equalize_run_counts(raw_cohort: RawCohort, sessions: Iterable[list[Record]]) -> None:
    """Exclude surplus runs, since an average of more matrices is less noisy."""
    usable_sessions = [
        sorted((run for run in runs if run.is_usable), key=_make_run_sort_key) for runs in sessions
    ]
    run_counts = np.array([len(runs) for runs in usable_sessions])
    sites = find_sites_to_equalize(raw_cohort, [runs[0] for runs in usable_sessions], run_counts)
    for site in [None] if sites is None else sites:
        site_sessions = [runs for runs in usable_sessions if site is None or runs[0].site == site]
        run_limit = min(map(len, site_sessions))
        for runs in site_sessions:
            for run in runs[run_limit:]:
                run.excluded = Exclusion(Reason.SURPLUS_RUN)
        prefix = "" if site is None else f"at {site or 'no site'}, "
        raw_cohort.notes.append(
            f"{prefix}run counts differ between the classes, and the noise level of the "
            f"matrices could leak the label: each session keeps its first {run_limit}"
        )


def _merge_runs(runs: Sequence[Record]) -> Record:
    first = runs[0]
    joined = replace(
        first,
        name=" + ".join(run.display_name for run in runs),
        motion=_compute_mean_motion(runs),
        age=next((run.age for run in runs if not math.isnan(run.age)), math.nan),
        sex=next((run.sex for run in runs if run.sex), ""),
        family=next((run.family for run in runs if run.family), ""),
        failed_qc=any(run.failed_qc for run in runs),
        censored=sum(run.censored for run in runs),
        copy_marks=tuple(mark for run in runs for mark in run.copy_marks),
    )
    id_without_run = _RUN_SUFFIX.sub("", first.subject)
    if normalize_subject_id(id_without_run) == normalize_subject_id(first.subject):
        joined.subject = id_without_run
    if first.matrix is None:
        joined.series = concatenate_runs([run.values for run in runs])
    else:
        joined.matrix = np.mean([run.values for run in runs], axis=0)
    return joined


def _compute_mean_motion(runs: Sequence[Record]) -> float:
    """Average the non-missing head motion of `runs`, weighted by length (equally for matrices)."""
    measured_runs = [run for run in runs if not math.isnan(run.motion)]
    if not measured_runs:
        return math.nan
    weights = [run.timepoint_count or 1 for run in measured_runs]
    return float(np.average([run.motion for run in measured_runs], weights=weights))
