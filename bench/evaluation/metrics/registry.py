"""Registry of the metric sets, by target type."""

from functools import cache

from bench.datasets.targets import BinaryTarget, ContinuousTarget, MulticlassTarget, Target
from bench.evaluation.metrics.base import Scoring
from bench.evaluation.metrics.binary import BinaryScoring
from bench.evaluation.metrics.multiclass import MulticlassScoring
from bench.evaluation.metrics.regression import RegressionScoring

SCORINGS: dict[str, type[Scoring]] = {
    BinaryTarget.type_name: BinaryScoring,
    MulticlassTarget.type_name: MulticlassScoring,
    ContinuousTarget.type_name: RegressionScoring,
}


@cache
def get_scoring(target: Target) -> Scoring:
    """Return the metric set of `target`."""
    return SCORINGS[target.type_name](target)
