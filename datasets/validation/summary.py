"""The summary of a loaded dataset that `run` and `check` print first."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from bench.core.errors import format_truncated_list
from bench.core.warnings import ConfoundWarning, DataQualityWarning, emit_warning
from bench.datasets.cohort import Cohort
from bench.datasets.exclusions import Reason, count_reasons
from bench.datasets.observations import find_subjects_with_changing_labels
from bench.datasets.preparation.screening import LENGTH_CONFOUNDED
from bench.datasets.raw_cohort import RawCohort, Record
from bench.datasets.validation.confounds import collect_confound_warnings

logger = logging.getLogger(__name__)


def log_summary(screened: RawCohort, cohort: Cohort) -> None:
    """Log the summary of `cohort`, and emit its data quality and confound warnings."""
    logger.info(format_summary(screened, cohort))
    for warning in _collect_quality_warnings(screened, cohort):
        emit_warning(f"In {cohort.name}, {warning}.", DataQualityWarning)
    for warning in collect_confound_warnings(cohort):
        emit_warning(f"In {cohort.name}, {warning}.", ConfoundWarning)


def format_summary(screened: RawCohort, cohort: Cohort | None) -> str:
    """Return a line of counts, followed by a line for each assumption or preparation step.

    `cohort` is None if `screened` has no usable record.
    """
    if cohort is None:
        headline, lines = "no usable scans", screened.notes
    else:
        headline = _describe_counts(cohort)
        lines = [*screened.notes, *_describe_lengths(screened, cohort), *_describe_groups(cohort)]
        lines += _describe_changing_target(cohort)
        missing_tr_count = int((~cohort.scans.mask_known("tr")).sum())
        if missing_tr_count and cohort.scans.has_series:
            scans = format_count(missing_tr_count, "scan")
            lines.append(f"without a TR, which some methods need: {scans}")
    lines = [*_describe_columns(screened), *lines, *_describe_exclusions(screened)]
    return "\n  ".join([f"{screened.name}: {headline}", *lines])


def collect_cohort_warnings(screened: RawCohort, cohort: Cohort) -> list[str]:
    """Return the warnings that concern the scores of the whole cohort."""
    return [*_collect_quality_warnings(screened, cohort), *collect_confound_warnings(cohort)]


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Return `count` with the singular or plural of `noun`, as in "1 scan" and "2 scans"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def _collect_quality_warnings(screened: RawCohort, cohort: Cohort) -> list[str]:
    warnings = [*screened.warnings]
    deselected_sites = {
        record.site for record in screened.records if record.is_excluded_for(Reason.SITE_EXCLUDED)
    }
    empty_sites = [site for site in _find_empty_sites(screened) if site not in deselected_sites]
    if empty_sites and not cohort.built_in:  # built-in cohorts exclude sites by definition
        warnings.append(f"a whole site is excluded: {', '.join(empty_sites)}")
    sites_by_subject = defaultdict(set)
    for subject_id, site in zip(cohort.people, cohort.scans.site, strict=True):
        if site:
            sites_by_subject[subject_id].add(site)
    if multisite_count := sum(len(sites) > 1 for sites in sites_by_subject.values()):
        warnings.append(
            "an ID at several sites is treated as one subject "
            f"({format_count(multisite_count, 'ID')}); if each site numbers its own subjects, "
            "prefix their IDs with the site"
        )
    return warnings


def _describe_counts(cohort: Cohort) -> str:
    subjects = format_count(cohort.count_people(), "subject")
    is_labelled = cohort.target.is_known(cohort.labels)
    if is_labelled.any():
        labels = cohort.describe_labels()
        if unlabelled_count := len(set(cohort.people[~is_labelled].tolist())):
            labels += f", {unlabelled_count:,} without a label, kept for pre-training"
        subjects += f" ({labels})"
    return f"{subjects}, {format_count(len(cohort), 'scan')}, {cohort.scans.describe_shape()}"


def _describe_columns(screened: RawCohort) -> list[str]:
    if not screened.headings:
        return []
    used_columns = screened.used_columns
    roles = [role if name == role else f"{role}={name}" for role, name in used_columns.items()]
    ignored_columns = [name for name in screened.headings if name not in used_columns.values()]
    line = f"columns used: {', '.join(roles)}"
    if ignored_columns:
        line += f"; ignored: {format_truncated_list(ignored_columns, 12)}"
    return [line]


def _describe_lengths(screened: RawCohort, cohort: Cohort) -> list[str]:
    lines = []
    censored_counts = [record.censored for record in screened.records if record.censored]
    if censored_counts:
        lines.append(
            f"censored or padded, and dropped: {format_count(sum(censored_counts), 'volume')} of "
            f"{format_count(len(censored_counts), 'scan')}, at most {max(censored_counts)} per scan"
        )
    lengths = np.array([record.timepoint_count for record in screened.usable_records])
    common_length = cohort.scans.points
    if (lengths == common_length).all():
        return lines
    length_range = " to ".join(map(str, sorted({lengths.min(), lengths.max()})))
    parts = [f"lengths: {length_range} time points"]
    longer_count = int((lengths > common_length).sum())
    if longer_count and cohort.cut_reason:
        scans = format_count(longer_count, "scan")
        parts.append(f"{scans} truncated to the first {common_length} ({cohort.cut_reason})")
    elif longer_count:
        parts.append(f"methods that need equal lengths use the first {common_length}")
    if padded_count := int((lengths < common_length).sum()):
        parts.append(f"{format_count(padded_count, 'scan')} padded to {common_length}")
    lines.append("; ".join(parts))
    if cohort.cut_reason == LENGTH_CONFOUNDED:
        lines.append("full-length scans are not used: their noise level could leak the label")
    return lines


def _describe_changing_target(cohort: Cohort) -> list[str]:
    subject_ids = find_subjects_with_changing_labels(cohort.people, cohort.labels, cohort.target)
    if not subject_ids:
        return []
    return [
        f"{cohort.target.column or 'the label'} changes between the sessions of "
        f"{format_count(len(subject_ids), 'subject')} ({format_truncated_list(subject_ids, 3)}), "
        "so each session is scored"
    ]


def _describe_groups(cohort: Cohort) -> list[str]:
    parts = []
    subject_ids = cohort.people.tolist()
    if repeated_count := sum(count > 1 for count in Counter(subject_ids).values()):
        parts.append(f"the repeated scans of {format_count(repeated_count, 'subject')}")
    members = set(zip((scan.family for scan in cohort.details), subject_ids, strict=True))
    family_sizes = Counter(family for family, _ in members if family)
    if sizes := [size for size in family_sizes.values() if size > 1]:
        families = format_count(len(sizes), "family", "families")
        parts.append(f"{families} of up to {max(sizes)} subjects")
    if duplicate_count := len(set(cohort.duplicate_pairs[:, 1].tolist())):
        parts.append(f"{format_count(duplicate_count, 'duplicate scan')} and the original")
    return [f"kept in one fold: {'; '.join(parts)}"] if parts else []


def _describe_exclusions(screened: RawCohort) -> list[str]:
    records = screened.excluded_records
    if not records:
        return []
    reason_counts = count_reasons(record.excluded for record in records if record.excluded)
    reasons = [f"{reason} ({count})" for reason, count in reason_counts.items()]
    scans = format_count(len(records), "scan")
    lines = [f"excluded: {scans}: {format_truncated_list(reasons, 4, '; ')}"]
    records_by_site = defaultdict(list)
    for record in records:
        records_by_site[record.site].append(record)
    if records_by_site.keys() != {""}:
        sites = sorted(records_by_site, key=lambda site: (-len(records_by_site[site]), site))
        site_counts = [
            f"{site or 'no site'} {_format_class_counts(screened, records_by_site[site])}"
            for site in sites
        ]
        lines.append(f"excluded by site: {format_truncated_list(site_counts, 6, '; ')}")
    elif not screened.target.column and any(record.label >= 0 for record in records):
        lines.append(f"excluded by class: {_format_class_counts(screened, records)}")
    if empty_sites := _find_empty_sites(screened):
        lines.append(f"no scan is left of: {', '.join(empty_sites)}")
    return lines


def _format_class_counts(screened: RawCohort, records: Sequence[Record]) -> str:
    if screened.target.column:
        return format_count(len(records), "scan")
    label_counts = Counter(record.label for record in records)
    parts = [
        format_count(label_counts[label], screened.get_class_name(label))
        for label in (1, 0)
        if label_counts[label]
    ]
    if label_counts[-1]:
        parts.append(f"{label_counts[-1]} of neither class")
    return ", ".join(parts)


def _find_empty_sites(screened: RawCohort) -> list[str]:
    """Return the sites whose records are all excluded."""
    included_sites = {record.site for record in screened.records if not record.excluded}
    return sorted({record.site for record in screened.excluded_records} - included_sites - {""})
