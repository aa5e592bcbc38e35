"""Demographic summaries and subject tables of a cohort, which are stored with its fits."""

from collections import Counter
from functools import lru_cache

import numpy as np

from bench.core.arrays import Array
from bench.datasets.cohort import Cohort
from bench.evaluation.metrics.jackknife import safe_divide
from bench.storage.demographics import Demographics, GroupSummary, NumericSummary
from bench.storage.subjects import SubjectTable

NUMERIC_COVARIATES = ("age", "motion")
CATEGORICAL_COVARIATES = ("sex", "site")
MIN_SUMMARY_SUBJECTS = 3  # the mean and standard deviation of two subjects disclose both values


def compute_demographics(cohort: Cohort) -> Demographics:
    """Summarize age, motion, sex and site per class, counting each subject once."""
    return Demographics(
        everybody=_summarize_group("all", cohort, cohort.target.is_known(cohort.labels)),
        classes=[
            _summarize_group(name, cohort, cohort.labels == label)
            for label, name in enumerate(cohort.target.class_names)
        ],
    )


def _summarize_group(name: str, cohort: Cohort, is_member: Array) -> GroupSummary:
    scans, averages, counts = cohort.scans, {}, {}
    subject_count = len(set(cohort.people[is_member].tolist()))
    for column in NUMERIC_COVARIATES:
        is_known = is_member & scans.mask_known(column)
        _, subject_indices = np.unique(cohort.people[is_known], return_inverse=True)
        totals = np.bincount(subject_indices, getattr(scans, column)[is_known])
        means = totals / np.bincount(subject_indices)
        if len(means) >= MIN_SUMMARY_SUBJECTS:
            averages[column] = NumericSummary(
                len(means), float(means.mean()), float(means.std(ddof=1))
            )
    for column in CATEGORICAL_COVARIATES:
        is_known = is_member & scans.mask_known(column)
        _, first_indices = np.unique(cohort.people[is_known], return_index=True)
        counts[column] = dict(Counter(getattr(scans, column)[is_known][first_indices].tolist()))
        if missing_count := subject_count - len(first_indices):
            counts[column][""] = missing_count
    return GroupSummary(name=name, people=subject_count, averages=averages, counts=counts)


def format_composition(cohort: Cohort) -> str:
    """Format the class sizes, or the mean and standard deviation of a continuous target.

    The result is for captions, and is empty for the default diagnosis target.
    """
    target = cohort.target
    if not target.column:
        return ""
    if target.class_names:
        class_sizes = [
            f"{cohort.count_people(label)} {name}" for label, name in enumerate(target.class_names)
        ]
        return f"{target.column}: {', '.join(class_sizes)}"
    values = cohort.labels[target.is_known(cohort.labels)]
    return f"{target.column} {values.mean():.1f} ± {values.std(ddof=1):.1f}"


@lru_cache(maxsize=32)
def make_subject_table(cohort: Cohort) -> SubjectTable:
    """Build the table of groups and covariates of the labelled scans of `cohort`.

    A prediction is the mean over an observation's scans, so each scan gets that observation's
    mean age and motion, and the site and sex of its first scan.
    """
    indices = np.flatnonzero(cohort.target.is_known(cohort.labels))
    scans = cohort.scans[indices]
    _, first_indices, observation_indices = np.unique(
        cohort.observations[indices], return_index=True, return_inverse=True
    )
    categorical = {name: getattr(scans, name)[first_indices] for name in CATEGORICAL_COVARIATES}
    numeric = {
        name: safe_divide(
            np.bincount(observation_indices, np.nan_to_num(getattr(scans, name))),
            np.bincount(observation_indices, scans.mask_known(name)),
        )
        for name in NUMERIC_COVARIATES
    }
    return SubjectTable(
        subjects=cohort.subjects[indices].tolist(),
        sessions=cohort.sessions[indices].tolist() if cohort.has_changing_target else [],
        groups=cohort.groups[indices].tolist(),
        categories={
            name: values[observation_indices].tolist()
            for name, values in categorical.items()
            if len(np.unique(values)) > 1
        },
        numbers={
            name: values[observation_indices].tolist()
            for name, values in numeric.items()
            if len(np.unique(values[~np.isnan(values)])) > 1
        },
    )
