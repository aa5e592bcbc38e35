"""Whether stored cohorts share subjects, for pooling over cohorts and for pairing across atlases.

Results store no scans, so the evidence is each cohort's origin and its subjects' IDs, labels and
covariates. Equal IDs are not sufficient evidence, since many labs number from sub-01.
"""

from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property

import numpy as np

from bench.datasets.normalization import normalize_category, normalize_subject_id
from bench.reports.groups import group_by_cohort
from bench.storage.store import ConfigurationResults

# Built-in cohorts of one consortium use the same subject IDs and site names.
CONSORTIUM_BY_COHORT = {
    "abide": "abide",
    "abide-pcp": "abide",
    "adhd": "adhd",
    "adhd-full": "adhd",
    "cnp": "cnp",
    "synthetic": "synthetic",
}
# A single mismatch may be a typing error. Between different subjects, about half mismatch.
MIN_MISMATCH_COUNT, MIN_MISMATCH_FRACTION = 2, 0.2
MIN_AGE_PAIRS = 5
AGE_TOLERANCE = 0.06  # in years; allows for rounding to one decimal
MAX_AGE_DIFFERENCE_STD = 2.0  # in years; a later visit shifts all ages by a similar amount


class Overlap(Enum):
    """Outcome of the comparison of two cohorts' subjects."""

    DISJOINT = auto()
    SHARED = auto()
    ASSUMED = auto()  # equal IDs, which nothing else confirms or contradicts


class StoredCohort:
    """The configurations of one cohort that have fits, within one table."""

    def __init__(self, results: Sequence[ConfigurationResults]) -> None:
        self.summary = results[0].metadata.cohort
        self.name = self.summary.name
        self.results_by_row = {result.row_key: result for result in results}

    @property
    def consortium(self) -> str:
        """The source of a built-in cohort, or "". A renamed cohort or a subset has a `part`."""
        if self.summary.origin or self.summary.part:
            return ""
        return CONSORTIUM_BY_COHORT.get(self.name.partition("[")[0], "")

    @cached_property
    def subject_values(self) -> dict[str, dict[str, str | float]]:
        """The known "label", "site", "sex" and "age" of each subject, by normalized ID."""
        result = max(
            self.results_by_row.values(),
            key=lambda item: (len(item.subjects.subjects), len(item.fits)),
        )
        table = result.subjects
        values: dict[str, dict[str, str | float]] = {subject: {} for subject in table.subjects}
        for subject, sex in zip(table.subjects, table.categories.get("sex", []), strict=False):
            if sex in ("M", "F"):  # codes such as 1 and 2 may be reversed in another lab
                values[subject]["sex"] = sex
        for subject, age in zip(table.subjects, table.numbers.get("age", []), strict=False):
            if not np.isnan(age):
                values[subject]["age"] = age
        for fit in result.fits:
            for subject, label, site in zip(fit.subjects, fit.labels, fit.sites, strict=True):
                values[subject]["label"] = label
                if site_name := fit.site_names[site]:
                    values[subject]["site"] = normalize_category(site_name)
        return {normalize_subject_id(subject): known for subject, known in values.items()}

    @cached_property
    def test_folds(self) -> set[str]:
        """The hash of each test fold, which covers its seed, subject IDs and labels."""
        return {fit.test_fold for result in self.results_by_row.values() for fit in result.fits}


def list_stored_cohorts(results: Sequence[ConfigurationResults]) -> list[StoredCohort]:
    """Return the cohorts of the comparable `results` that have fits, sorted by name."""
    groups = group_by_cohort(result for result in results if result.fits)
    return [StoredCohort(group) for group in groups.values()]


def assess_overlap(
    first: StoredCohort, second: StoredCohort, shared_ids: str | None = None
) -> Overlap:
    """Determine whether two cohorts have a subject in common.

    Parameters
    ----------
    first, second : StoredCohort
    shared_ids : {"same", "different"}, optional
        Whether an ID in cohorts of different origins denotes one subject. By default it is inferred
        from the labels and covariates.
    """
    has_consortia = bool(first.consortium and second.consortium)
    if has_consortia and first.consortium != second.consortium:
        return Overlap.DISJOINT
    if not (first.subject_values and second.subject_values):  # packaged scores have no subjects
        has_common_site = first.summary.sites.keys() & second.summary.sites.keys()
        return Overlap.SHARED if has_common_site else Overlap.DISJOINT
    if not first.subject_values.keys() & second.subject_values.keys():
        return Overlap.DISJOINT
    if has_consortia or (first.summary.origin and first.summary.origin == second.summary.origin):
        return Overlap.SHARED
    if shared_ids:
        return Overlap.SHARED if shared_ids == "same" else Overlap.DISJOINT
    return _compare_shared_ids(first, second)


def _compare_shared_ids(first: StoredCohort, second: StoredCohort) -> Overlap:
    """Infer from the values that both cohorts store whether equal IDs are the same subjects."""
    subjects = [
        (values, second.subject_values[subject])
        for subject, values in first.subject_values.items()
        if subject in second.subject_values
    ]
    ages, sexes, sites, labels = (
        np.array([(a[name], b[name]) for a, b in subjects if name in a and name in b])
        for name in ("age", "sex", "site", "label")
    )

    def is_frequent(mismatch_count: int, pair_count: int) -> bool:
        return mismatch_count >= max(MIN_MISMATCH_COUNT, MIN_MISMATCH_FRACTION * pair_count)

    if is_frequent(sum(a != b for a, b in sexes), len(sexes)):
        return Overlap.DISJOINT
    if len(ages) >= MIN_AGE_PAIRS:
        differences = ages[:, 0] - ages[:, 1]
        if not is_frequent(int(np.count_nonzero(abs(differences) > AGE_TOLERANCE)), len(ages)):
            return Overlap.SHARED
        if differences.std() > MAX_AGE_DIFFERENCE_STD:
            return Overlap.DISJOINT
    if len(sites) and all(a != b for a, b in sites):
        return Overlap.DISJOINT
    target = first.summary.target
    if target == second.summary.target and target.class_names:  # a score may change between visits
        mismatch_count = sum(a != b for a, b in labels)
        # If nearly all labels differ, the classes are merely coded in reverse.
        if is_frequent(min(mismatch_count, len(labels) - mismatch_count), len(labels)):
            return Overlap.DISJOINT
    return Overlap.ASSUMED


def have_same_subjects_and_folds(
    first: StoredCohort, second: StoredCohort, shared_ids: str | None = None
) -> bool:
    """Return whether two cohorts test the same subjects, with equal labels, in the same folds."""
    first_ids, second_ids = first.subject_values.keys(), second.subject_values.keys()
    return (
        first.summary.people == second.summary.people
        and not first.test_folds.isdisjoint(second.test_folds)
        # A configuration with only packaged scores has no subjects.
        and (first_ids == second_ids or not (first_ids and second_ids))
        and assess_overlap(first, second, shared_ids) is not Overlap.DISJOINT
    )
