"""Simulated studies for error_rates.py.

Splits, stored records, scores and tests come from the package. Only the features are simulated, and
ridge regression replaces the methods, so that a table of 450 fits takes a fraction of a second.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bench.datasets.cohort import Cohort, ScanDetails
from bench.datasets.scans import Scans
from bench.datasets.targets import DEFAULT_TARGET, ContinuousTarget, MulticlassTarget
from bench.evaluation.protocols.base import SourceCounts
from bench.evaluation.results import FitResult
from bench.execution.demographics import make_subject_table
from bench.execution.metadata import make_metadata
from bench.execution.tasks import make_stored_fit
from bench.methods.registry import resolve_methods
from bench.planning.options import RunOptions
from bench.planning.plan import plan_configurations
from bench.storage.published import drop_predictions
from bench.storage.store import ConfigurationResults

FEATURE_COUNT = 30
RIDGE_PENALTY = 3.0  # per labelled subject, for features of unit variance
FAMILY_CORRELATION = 0.8  # between the features of siblings
TARGETS = {
    "two classes": DEFAULT_TARGET,
    "three classes": MulticlassTarget("group", ("a", "b", "c")),
    "score": ContinuousTarget("score"),
}


@dataclass(frozen=True)
class Design:
    """Cohort structure and protocol. Each simulated study draws new features for them."""

    subject_count: int = 120
    label_fraction: float = 1.0
    protocol: str = "cv"
    target: str = "two classes"
    fold_count: int | None = None
    site_count: int = 1
    family_size: int = 1
    borrowed_count: int = 0
    patient_interval: int = 2  # every n-th family consists of patients

    @cached_property
    def cohort(self):
        scan_count = self.subject_count + self.borrowed_count
        families = np.arange(scan_count) // self.family_size
        labels = {
            "two classes": (families % self.patient_interval == 0).astype(int),
            "three classes": families % 3,
            "score": np.random.default_rng(0).normal(size=scan_count)[families],
        }[self.target]
        sites = (np.arange(scan_count) * self.site_count // self.subject_count).astype(str)
        scans = Scans.of(np.random.default_rng(0).normal(size=(scan_count, 40, 8)), site=sites)
        details = tuple(
            ScanDetails(
                family=str(family), column_values={"split": "test" if index % 5 < 2 else "train"}
            )
            for index, family in enumerate(families)
        )
        subject_ids = np.char.add("s", np.arange(scan_count).astype(str))
        target = TARGETS[self.target]
        return Cohort("simulated", scans, subject_ids, labels, details=details, target=target)

    @cached_property
    def plan(self):
        """Metadata, and each split of five seeds with a template of its stored fit."""
        options = RunOptions(self.protocol, self.label_fraction, self.fold_count)
        ((configuration, position),) = plan_configurations(
            resolve_methods("correlation-lr"), [self.cohort], options
        ).items()
        configuration = replace(
            configuration,
            protocol=replace(
                configuration.protocol, source_counts=SourceCounts(self.borrowed_count)
            ),
        )
        fits = [
            (split, make_stored_fit(configuration, split, FitResult()))
            for split in configuration.iter_splits()
        ]
        return make_metadata(configuration, position), fits

    def draw_features(self, rng, effects):
        """Return shape (methods, subjects, features), with class mean differences `effects`."""
        labels, shape = self.cohort.labels, (len(effects), len(self.cohort), FEATURE_COUNT)
        features = rng.normal(size=shape)
        if self.family_size > 1:
            family_features = rng.normal(size=shape)[:, self.cohort.groups]
            features = (
                1 - FAMILY_CORRELATION
            ) ** 0.5 * features + FAMILY_CORRELATION**0.5 * family_features
        scale = 0.5 if self.target == "score" else 1.0
        features[..., 0] += scale * np.outer(effects, labels - labels.mean())
        return features

    def simulate_results(self, features, subject_table=None, seed_count=5):
        """Return the results of the first `seed_count` seeds for each method's `features`."""
        metadata, templates = self.plan
        fits = [[] for _ in features]
        for split, template in templates:
            if split.seed >= seed_count:
                break
            for method_fits, predictions in zip(
                fits, self._predict_fold(features, split), strict=True
            ):
                method_fits.append(replace(template, probabilities=predictions.tolist()))
        table = subject_table or make_subject_table(self.cohort)
        return [
            ConfigurationResults(metadata, method_fits, [], subject_table=table)
            for method_fits in fits
        ]

    def _predict_fold(self, features, split):
        target, training = self.cohort.target, np.append(split.labelled, split.borrowed)
        labels = split.labels[training]
        outputs = np.eye(target.outputs)[labels] if target.prediction_shape else labels[:, None]
        mean = features[:, training].mean(1, keepdims=True)
        centred = features[:, training] - mean
        gram = centred.mT @ centred + RIDGE_PENALTY * len(training) * np.eye(FEATURE_COUNT)
        weights = np.linalg.solve(gram, centred.mT @ outputs)
        predictions = outputs.mean(0) + (features[:, split.test] - mean) @ weights
        return predictions if target.prediction_shape else predictions[..., 0]


def select_seeds(results, seed_count):
    """Return copies of `results` with only their first `seed_count` seeds."""
    return [
        replace(result, fits=[fit for fit in result.fits if fit.seed < seed_count])
        for result in results
    ]


def publish_row(result):
    """Return `result` in its published form: primary scores without predictions."""
    metric = result.scoring.primary_metric
    fits = [
        drop_predictions(fit, {metric: score})
        for fit, score in zip(result.fits, result.scores[metric], strict=True)
    ]
    return ConfigurationResults(result.metadata, fits, [])
