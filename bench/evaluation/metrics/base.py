"""Metric interface and input types, shared by all target types."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from bench.core.arrays import Array
from bench.datasets.targets import DEFAULT_THRESHOLD, Target, Threshold
from bench.evaluation.metrics.jackknife import sum_terms
from bench.evaluation.metrics.matching import CovariateModel


@dataclass(eq=False)
class FoldPredictions:
    """Labels and predictions of one test fold, with one entry per subject.

    Attributes
    ----------
    sites : ndarray of int
        Zero-based site index.
    models : ndarray of int
        Zero-based index of the fitted model that made each prediction. Ranks and correlations are
        computed within a model, since models differ in their offset.
    """

    target: Target
    labels: Array
    predictions: Array
    sites: Array
    models: Array
    threshold: Threshold | Array = DEFAULT_THRESHOLD

    @cached_property
    def class_counts(self) -> tuple[Array, Array, Array]:
        """Jackknife arrays of the true, predicted and true positive counts of each class."""
        classes = np.arange(self.target.outputs)
        is_true = self.labels[:, None] == classes
        predicted_labels = self.target.predict_labels(self.predictions, self.threshold)
        is_predicted = predicted_labels[:, None] == classes
        return sum_terms(is_true), sum_terms(is_predicted), sum_terms(is_true & is_predicted)

    @property
    def site_strata(self) -> Array:
        """Index of each subject's combination of site and model, for within-site metrics."""
        return np.asarray(self.sites * (self.models.max() + 1) + self.models)


@dataclass(frozen=True)
class SeedPredictions:
    """Test folds of one seed. `get_covariate_model` lists their subjects in the same order."""

    folds: Sequence[FoldPredictions]
    get_covariate_model: Callable[[], CovariateModel] | None = None

    def split_by_fold(self, values: Array) -> list[Array]:
        """Split `values`, which has one entry per test subject, by fold."""
        return np.split(
            values, np.cumsum([len(fold.labels) for fold in self.folds[:-1]], dtype=int)
        )


type MetricFunction = Callable[[SeedPredictions], list[Array]]


def score_each_fold(function: Callable[[FoldPredictions], Array]) -> MetricFunction:
    """Wrap `function`, which returns the jackknife array of one fold, as a `MetricFunction`."""
    return lambda seed: [function(fold) for fold in seed.folds]


@dataclass(frozen=True)
class Metric:
    """Metric function with its range and display format.

    Attributes
    ----------
    function : callable
        Returns a jackknife array for each fold of a seed, as a fraction if the unit is percent.
    is_ranked : bool
        False if a constant prediction can attain the best value.
    """

    title: str
    function: MetricFunction
    min_value: float = 0.0
    max_value: float = 100.0
    lower_is_better: bool = False
    decimals: int = 1
    is_ranked: bool = True

    @property
    def sign(self) -> int:
        """Factor, 1 or -1, that orients the metric so that higher is better."""
        return -1 if self.lower_is_better else 1

    @property
    def is_percentage(self) -> bool:
        """Whether the metric is reported in percent."""
        return self.max_value == 100

    @property
    def axis_title(self) -> str:
        """Title with its unit, for the axis of a plot."""
        return f"{self.title} (%)" if self.is_percentage else self.title

    def compute_jackknife(self, seed: SeedPredictions) -> list[Array]:
        """Return each fold's jackknife array in the metric's unit, with NaN where undefined."""
        return [100 * values if self.is_percentage else values for values in self.function(seed)]

    def format_value(self, value: float) -> str:
        """Format `value` with `decimals` digits after the decimal point."""
        return f"{value:z.{self.decimals}f}"


@dataclass(frozen=True)
class Scoring:
    """Base class of the metric set of one target.

    Attributes
    ----------
    primary_metric : str
        The metric that searches optimize and that tables test for significance.
    matched_metric : str
        The counterpart of `primary_metric` among subjects with similar covariates.
    chance_level : float
        The expected value of both metrics for uninformative predictions.
    optional_metrics : tuple of str
        The diagnostic metrics that a summary has only on request.
    unit : str
        The unit of the metrics, as named in captions.
    """

    primary_metric: ClassVar[str]
    matched_metric: ClassVar[str]
    chance_level: ClassVar[float]
    optional_metrics: ClassVar[tuple[str, ...]] = ()
    unit: ClassVar[str] = "percent"
    scale: ClassVar[int] = 100  # ratio of reported scores to search scores, which are fractions

    target: Target

    @property
    def metrics(self) -> dict[str, Metric]:
        """Metrics that require only labels, predictions and sites, by name."""
        raise NotImplementedError

    @property
    def diagnostic_metrics(self) -> dict[str, Metric]:
        """Metrics that help to interpret the primary score, such as `matched_metric`."""
        raise NotImplementedError

    @cached_property
    def all_metrics(self) -> dict[str, Metric]:
        """Union of `metrics` and `diagnostic_metrics`."""
        return self.metrics | self.diagnostic_metrics

    def get_default_metrics(self, is_imbalanced: bool) -> list[str]:
        """Return the names of the metrics that a table shows by default."""
        return list(self.metrics)

    def get_headline_metrics(self, is_imbalanced: bool) -> list[str]:
        """Return the names of the two metrics for compact tables and figures."""
        raise NotImplementedError

    def get_strata(self, labels: Array) -> Array:
        """Return each subject's stratum. The jackknife treats the stratum sizes as fixed."""
        return labels

    def compute_scores(
        self,
        labels: Array,
        predictions: Array,
        sites: Array | None = None,
        threshold: Threshold | Array = DEFAULT_THRESHOLD,
        models: Array | None = None,
        names: Sequence[str] = (),
    ) -> dict[str, float]:
        """Compute the metrics in `names` on one test set. The default is all of `metrics`.

        The other parameters are those of `FoldPredictions`.
        """
        zeros = np.zeros(len(labels), dtype=int)
        sites, models = (zeros if values is None else values for values in (sites, models))
        fold = FoldPredictions(self.target, labels, predictions, sites, models, threshold)
        seed = SeedPredictions([fold])
        return {
            name: float(self.all_metrics[name].compute_jackknife(seed)[0][0])
            for name in names or self.metrics
        }

    def compute_search_score(self, labels: Array, predictions: Array) -> float:
        """Compute the primary metric divided by `scale`, as the objective of a search."""
        scores = self.compute_scores(labels, predictions, names=[self.primary_metric])
        return scores[self.primary_metric] / self.scale
