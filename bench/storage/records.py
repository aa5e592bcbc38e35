"""Typed records of a results directory. Field names are part of the storage format.

The records contain everything that reports need, so reports load neither methods nor cohorts.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self, override

import numpy as np

from bench.datasets.targets import (
    DEFAULT_TARGET,
    DEFAULT_THRESHOLD,
    TARGET_TYPES,
    Target,
    Threshold,
)
from bench.evaluation.metrics.base import Scoring
from bench.evaluation.metrics.registry import get_scoring
from bench.evaluation.results import FitResult, Prediction
from bench.evaluation.variants import Value, Variant
from bench.storage.demographics import Demographics


@dataclass(frozen=True)
class StoredTarget:
    """Serializable description of a prediction target."""

    kind: str = DEFAULT_TARGET.type_name
    column: str = ""
    class_names: tuple[str, ...] = DEFAULT_TARGET.class_names

    @classmethod
    def from_target(cls, target: Target) -> Self:
        """Create the record that describes `target`."""
        return cls(target.type_name, target.column, target.class_names)

    def to_target(self) -> Target:
        """Reconstruct the `Target`."""
        return TARGET_TYPES[self.kind](self.column, self.class_names)

    @property
    def scoring(self) -> Scoring:
        """The metrics that apply to this target."""
        return get_scoring(self.to_target())


@dataclass(frozen=True, kw_only=True)
class CohortSummary:
    """Identity, size and composition of a cohort."""

    name: str
    origin: str  # manifest path, or hash of in-memory data; empty for a built-in cohort
    part: str = ""  # distinguishes subsets of one cohort
    fingerprint: str
    citation: str = ""
    people: int  # subject count
    patients: int  # subject count of class 1, for a binary target
    target: StoredTarget = StoredTarget()
    composition: str = ""  # summary of a non-diagnostic target, such as "age 17.1 ± 8.0"
    sessions: int = 0  # scored session count, if the target varies between sessions
    patient_sessions: int = 0
    unlabelled: int = 0  # additional subjects, used only for pre-training
    scans: int
    rois: int
    points: int  # common time point count; 0 for connectivity matrices
    longest: int = 0  # time point count of the longest untruncated scan
    cut_reason: str = ""  # reason for truncating every scan to `points`
    sites: dict[str, tuple[int, int]]  # subject count and patient count per site
    excluded: list[tuple[str, str]]  # subject ID and reason
    exclusion_counts: dict[str, int] = field(default_factory=dict)  # by reason, most frequent first
    warnings: list[str] = field(default_factory=list)  # about confounds
    demographics: Demographics | None = None  # None in format 1

    @property
    def is_binary(self) -> bool:
        """Whether the target has two classes."""
        return self.target.kind == DEFAULT_TARGET.type_name

    @property
    def covariates(self) -> set[str]:
        """The names of the stored covariates that vary within the cohort."""
        if not self.demographics:
            return {"site"} if len(self.sites) > 1 else set()
        overall = self.demographics.everybody
        numeric = {name for name, summary in overall.averages.items() if summary.deviation > 0}
        return numeric | {name for name, counts in overall.counts.items() if len(counts) > 1}

    @property
    def is_imbalanced(self) -> bool:
        """Whether a binary target is so imbalanced that accuracy would be misleading."""
        prevalence = (
            self.patient_sessions / self.sessions if self.sessions else self.patients / self.people
        )
        return self.is_binary and not DEFAULT_TARGET.is_balanced(prevalence)


@dataclass(frozen=True, kw_only=True)
class MethodSummary:
    """Identity, citation and settings of a method."""

    name: str
    origin: str  # source of a user-defined method
    title: str
    family: str
    position: int  # sort order in tables
    citation: str
    settings: dict[str, Value]
    readout: str | None
    uses_covariates: bool
    uses_probe: bool | None = None  # None if stored by an earlier release


@dataclass(frozen=True)
class StudyPosition:
    """Position and label of a configuration in a study's table."""

    order: int = 0
    title: str = ""  # overrides the method's title
    implied: tuple[str, ...] = ()  # settings already shown by the title or the table layout


@dataclass(frozen=True, kw_only=True)
class ConfigurationMetadata:
    """Description of a configuration, as of its most recent run."""

    cohort: CohortSummary
    method: MethodSummary
    protocol: str
    label_share: float  # label fraction
    variant: Variant
    skipped: str  # reason why the configuration cannot run, or empty
    seeds: int
    expected_fits: int
    place: StudyPosition
    requested_at: float  # Unix time
    points_read: int | None = 0  # time points used by the method; None for untruncated scans
    notes: list[str] = field(default_factory=list)  # about the source cohorts
    permutations: int = 0
    experiment: str = ""  # experiment file (TOML) that repeats the run
    subject_table: str = ""  # key of the cohort's `SubjectTable`; empty in formats 1 and 2


class ConfigurationIdentity(NamedTuple):
    """Fields that identify a configuration; the leading columns of every CSV output."""

    dataset: str
    protocol: str
    labels: float
    method: str
    variant: str


def get_identity(metadata: ConfigurationMetadata) -> ConfigurationIdentity:
    """Return the identifying fields of `metadata`."""
    return ConfigurationIdentity(
        dataset=metadata.cohort.name,
        protocol=metadata.protocol,
        labels=metadata.label_share,
        method=metadata.method.name,
        variant=str(metadata.variant),
    )


class ScanPrediction(NamedTuple):
    """Prediction for one scan, before averaging over the subject's scans."""

    subject_index: int  # into `StoredFit.subjects`
    scan: str
    prediction: Prediction


@dataclass(frozen=True, kw_only=True)
class StoredFit(FitResult):
    """Result of one fit, with the labels and metadata of its test fold."""

    seed: int
    fold: int
    split: str  # key of the split
    test_fold: str  # hash of the test fold; equal for fits that can be paired
    training_size: int
    labelled_size: int
    threshold: Threshold = DEFAULT_THRESHOLD  # decision threshold on the probability
    subjects: list[str]  # one ID per subject, or per entry of `sessions`
    sessions: list[str] = field(default_factory=list)  # if the target varies between sessions
    scans: list[str] = field(default_factory=list)  # scans averaged for each of `subjects`
    per_scan: list[ScanPrediction] = field(default_factory=list)  # if a subject has several scans
    target: StoredTarget = StoredTarget()
    labels: list[int | float]
    site_names: list[str]
    sites: list[int]  # indices into `site_names`

    @property
    def test_size(self) -> int:
        """The number of test observations."""
        return len(self.labels)

    def compute_scores(self) -> dict[str, float]:
        """Compute the metrics from this fold alone."""
        labels, sites = np.array(self.labels), np.array(self.sites)
        return self.target.scoring.compute_scores(
            labels, np.array(self.probabilities), sites, self.threshold
        )


@dataclass(frozen=True, kw_only=True)
class PublishedFit(StoredFit):
    """Fit with scores but no predictions. `site_names` is set only for a single-site test fold."""

    published_scores: dict[str, float]
    tested: int  # test observation count
    learning_flags: tuple[str, ...] = ()  # see `reports.learning`

    @property
    @override
    def test_size(self) -> int:
        return self.tested

    @override
    def compute_scores(self) -> dict[str, float]:
        return self.published_scores


@dataclass(frozen=True, kw_only=True)
class NullScores:
    """Null distribution of one fold: its scores under each completed label permutation."""

    fold: int
    split: str  # key of the split with unpermuted labels
    scores: dict[str, list[float]]  # by metric; NaN for a fit that failed

    def __len__(self) -> int:
        return len(next(iter(self.scores.values()), []))

    def rename_metrics(self, names: Iterable[str]) -> Self:
        """Return a copy keyed by `names`, in order, since metric names include class names."""
        return replace(self, scores=dict(zip(names, self.scores.values(), strict=True)))
