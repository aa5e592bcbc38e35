"""Result records of one fit. Reports import this module, so it must not import torch."""

from dataclasses import dataclass, field

from bench.evaluation.variants import Value

Prediction = float | list[float]  # see `Target.prediction_shape`


@dataclass(frozen=True)
class SearchResult:
    """Best settings and summary of one fold's hyperparameter search."""

    chosen: dict[str, Value]
    inner_auc: float  # inner cross-validation score as a fraction; Pearson's r for regression
    trials: int
    failed_trials: int
    seconds: float


@dataclass(frozen=True, kw_only=True)
class FitResult:
    """Test predictions of one fit with their provenance, or the `error` of a failed fit."""

    error: str = ""
    probabilities: list[Prediction] = field(default_factory=list)
    settings: dict[str, Value] = field(default_factory=dict)
    search: SearchResult | None = None
    curves: dict[str, list[float]] = field(default_factory=dict)  # loss per epoch, by stage
    training_score: float | None = None  # primary metric on a sample of the training subjects
    pretrain_seconds: float = 0.0
    fit_seconds: float = 0.0
    device: str = ""
    precision: str | None = None
    versions: dict[str, str] = field(default_factory=dict)

    @property
    def is_constant(self) -> bool:
        """Whether there are several predictions and all are equal."""
        predictions = self.probabilities
        return len(predictions) > 1 and predictions.count(predictions[0]) == len(predictions)

    @property
    def total_seconds(self) -> float:
        """Duration of the fit in isolation, including pre-training and search."""
        search_seconds = self.search.seconds if self.search else 0.0
        return self.pretrain_seconds + self.fit_seconds + search_seconds
