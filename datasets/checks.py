"""The validation report of a cohort, with all of its errors, warnings and exclusions."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bench.core.errors import BenchError, format_truncated_list
from bench.datasets.atlases.geometry import is_geometry_available
from bench.datasets.cohort import Cohort
from bench.datasets.loading import screen_dataset
from bench.datasets.options import CohortOptions
from bench.datasets.preparation.screening import to_cohort
from bench.datasets.raw_cohort import RawCohort
from bench.datasets.scans import mask_uncovered_rois
from bench.datasets.validation.atlas_fit import check_atlas_matches_scans
from bench.datasets.validation.summary import collect_cohort_warnings, format_count, format_summary

if TYPE_CHECKING:
    import pandas as pd

MAX_LISTED_FINDINGS = 3  # more warnings or exclusions with one summary are merged into one row
FINDING_COLUMNS = ["level", "subject", "file", "finding"]


class _Finding(NamedTuple):
    level: str
    subject: str
    file: str
    summary: str  # equal for findings of one type
    detail: str = ""

    def to_row(self) -> tuple[str, str, str, str]:
        """Return the values of `FINDING_COLUMNS`."""
        text = f"{self.summary}: {self.detail}" if self.detail else self.summary
        return self.level, self.subject, self.file, text


@dataclass(frozen=True, eq=False)
class Check:
    """The validation report that `bench.check` returns.

    Attributes
    ----------
    summary : str
        A few lines on how the input was interpreted.
    counts : DataFrame
        By site and class: the number of included scans, their mean head motion (mm), the number
        that failed quality control, the number of subjects, and the number of excluded scans.
    findings : DataFrame
        The columns level ("error", "warning" or "excluded"), subject, file and finding. Each
        error has its own row. Many warnings or exclusions of one type are merged into one row.
    details : DataFrame
        The same columns, with one row for each affected scan.
    ok : bool
        Whether there is no error.
    """

    summary: str
    counts: pd.DataFrame = field(repr=False)
    findings: pd.DataFrame = field(repr=False)
    details: pd.DataFrame = field(repr=False)

    @property
    def ok(self) -> bool:
        """Whether there is no error."""
        return not (self.findings["level"] == "error").any()


def check_cohort(dataset: Any, options: CohortOptions, folds: int = 5) -> Check:
    """Validate `dataset` for cross-validation in `folds` folds, and report every finding."""
    screened = screen_dataset(dataset, options)
    findings = [_Finding("error", "", "", problem) for problem in screened.problems]
    findings += [
        _Finding("error", record.subject, record.file, record.problem)
        for record in screened.records
        if record.problem
    ]
    cohort = None
    if screened.usable_records:
        cohort = dataset if isinstance(dataset, Cohort) else to_cohort(screened)
        findings += _check_class_sizes(screened, cohort, folds)
        warnings = collect_cohort_warnings(screened, cohort)
        findings += [_Finding("warning", "", "", warning) for warning in warnings]
        findings += _check_duplicates(screened, cohort) + _check_roi_coverage(screened, cohort)
        if not (screened.problems or cohort.built_in):  # a built-in cohort has the right atlas
            findings += _check_atlas(cohort)
    findings += [
        _Finding("excluded", record.subject, record.file, str(exclusion.reason), exclusion.detail)
        for record in screened.records
        if (exclusion := record.excluded)
    ]
    counts = _count_scans(screened)
    if isinstance(dataset, Cohort):  # it retains neither QC ratings nor the sites of excluded scans
        counts = counts[counts["scans"] > 0].drop(columns=["failed_qc", "excluded"])
    return Check(
        summary=format_summary(screened, cohort),
        counts=counts.reset_index(drop=True),
        findings=_to_frame(_merge_findings(findings)),
        details=_to_frame(findings),
    )


def _check_atlas(cohort: Cohort) -> list[_Finding]:
    """Report an atlas that the scans contradict, unless its geometry needs a download."""
    try:
        if is_geometry_available(cohort.atlas):
            check_atlas_matches_scans(cohort)
    except BenchError as error:
        return [_Finding("error", "", "", str(error))]
    return []


def _to_frame(findings: list[_Finding]) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame([finding.to_row() for finding in findings], columns=FINDING_COLUMNS)


def _merge_findings(findings: list[_Finding]) -> list[_Finding]:
    findings_by_type = defaultdict(list)
    for finding in findings:
        findings_by_type[finding.level, finding.summary].append(finding)
    merged_findings = []
    for (level, summary), group in findings_by_type.items():
        if level == "error" or len(group) <= MAX_LISTED_FINDINGS:
            merged_findings += group
        else:
            subject_ids = [finding.subject for finding in group]
            subjects = format_truncated_list(subject_ids, MAX_LISTED_FINDINGS)
            text = f"{summary} ({format_count(len(group), 'scan')})"
            merged_findings.append(_Finding(level, subjects, "", text))
    return merged_findings


def _count_scans(screened: RawCohort) -> pd.DataFrame:
    import pandas as pd

    rows = []
    for record in screened.records:
        row = {"site": record.site or "unknown", "class": screened.get_class_name(record.label)}
        if record.excluded:
            rows.append({**row, "excluded": True})
        elif record.is_usable:
            quality = {"motion": record.motion, "failed_qc": record.failed_qc}
            rows.append({**row, **quality, "subject": record.normalized_subject_id})
    scans = pd.DataFrame(
        rows, columns=["site", "class", "subject", "motion", "failed_qc", "excluded"]
    )
    scans = scans.astype({"motion": float}).assign(failed_qc=scans["failed_qc"].eq(True))
    with_totals = pd.concat(
        [scans.sort_values(["site", "class"]), scans.assign(site="(all)").sort_values("class")]
    )
    return with_totals.groupby(["site", "class"], sort=False, as_index=False).agg(
        scans=("subject", "count"),
        mean_motion=("motion", "mean"),
        failed_qc=("failed_qc", "sum"),
        people=("subject", "nunique"),
        excluded=("excluded", "count"),
    )


def _check_class_sizes(screened: RawCohort, cohort: Cohort, fold_count: int) -> list[_Finding]:
    target, is_labelled = cohort.target, cohort.target.is_known(cohort.labels)
    if not is_labelled.any():
        return []
    if target.column:
        labels, groups = cohort.labels[is_labelled], cohort.groups[is_labelled]
        count, noun = target.count_rarest_class(labels, groups)
        text = f"{count} {noun} are too few for {fold_count} folds"
        return [_Finding("error", "", "", text)] if count < fold_count else []
    findings = []
    for label in (0, 1):
        subject_count = cohort.count_people(label)
        group_count = len(set(cohort.groups[cohort.labels == label]))
        if group_count < fold_count:
            subjects = format_count(subject_count, screened.get_class_name(label))
            if group_count < subject_count:
                subjects += f", in {group_count} families or sets of duplicates,"
            verb = "is" if subject_count == 1 else "are"
            text = f"{subjects} {verb} too few for {fold_count} folds"
            findings.append(_Finding("error", "", "", text))
    return findings


def _check_duplicates(screened: RawCohort, cohort: Cohort) -> list[_Finding]:
    records = screened.usable_records
    original_indices: dict[int, int] = {}
    for original_index, duplicate_index in cohort.duplicate_pairs.tolist():
        original_indices.setdefault(duplicate_index, original_index)
    findings = []
    for duplicate_index, original_index in sorted(original_indices.items()):
        record, original = records[duplicate_index], records[original_index]
        detail = f"the same scan or subject as {original.subject} {original.file}".strip()
        if screened.get_class_name(record.label) != screened.get_class_name(original.label):
            detail += ", which has another label"
        findings.append(_Finding("warning", record.subject, record.file, "duplicate scan", detail))
    return findings


def _check_roi_coverage(screened: RawCohort, cohort: Cohort) -> list[_Finding]:
    roi_names = cohort.atlas.names or [str(index + 1) for index in range(cohort.scans.rois)]
    findings = []
    for record in screened.usable_records:
        values = record.values[: cohort.scans.points or None]
        is_nan = np.isnan(values[0])
        is_constant = mask_uncovered_rois(values, record.matrix is None) & ~is_nan
        for condition, mask in (("NaN", is_nan), ("constant", is_constant)):
            if mask.any():
                summary = f"{condition} ROIs count as zeros"
                detail = format_truncated_list([roi_names[i] for i in np.flatnonzero(mask)], 3)
                findings.append(_Finding("warning", record.subject, record.file, summary, detail))
    return findings
