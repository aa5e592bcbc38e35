"""Typed records of a stored model. Field names are part of the storage format."""

from dataclasses import dataclass, field

from bench.datasets.targets import DEFAULT_THRESHOLD, Threshold
from bench.evaluation.variants import Value
from bench.storage.records import StoredTarget


@dataclass(frozen=True, kw_only=True)
class TrainingRanges:
    """Covariate values in the training data, for validating new scans. Empty if unknown."""

    numbers: dict[str, tuple[float, float]] = field(default_factory=dict)  # minimum, maximum
    categories: dict[str, list[str]] = field(default_factory=dict)  # includes numeric codes


@dataclass(frozen=True)
class Calibration:
    """Thresholds of the prediction sets or intervals. See `bench.models.conformal`."""

    coverage: float
    # One per class, or one for a continuous target. None if there were too few subjects.
    max_scores: list[float | None]


@dataclass(frozen=True)
class CardScore:
    """A cross-validated score, with the bounds of its 95% confidence interval if it has one."""

    title: str
    mean: float
    low: float | None
    high: float | None

    def __str__(self) -> str:
        interval = "" if self.low is None else f" [{self.low:g}, {self.high:g}]"
        return f"{self.title} {self.mean:g}{interval}"


@dataclass(frozen=True, kw_only=True)
class ModelCard:
    """What a model was trained on, how well it performs, and its limits. `str` formats it.

    Attributes
    ----------
    method, cohort, atlas, validation : str
        Descriptions of the method, the training cohort, the ROIs and the cross-validation.
    scores : dict of str to CardScore
        The `mean`, `low` and `high` of each metric, by name. Empty without cross-validation.
    limits : list of str
        The conditions under which the model's output is not valid.
    """

    method: str
    cohort: str
    atlas: str
    validation: str
    scores: dict[str, CardScore]
    limits: list[str]

    def __str__(self) -> str:
        lines = [
            f"Model card: {self.method}",
            f"Cohort: {self.cohort}",
            f"Atlas: {self.atlas}",
            f"Cross-validation: {self.validation}",
            *(f"  {score}" for score in self.scores.values()),
            "Limits:",
            *(f"  - {limit}" for limit in self.limits),
        ]
        return "\n".join(lines)


@dataclass(frozen=True, kw_only=True)
class ModelDescription:
    """Schema of `model.json`."""

    method: str
    method_version: int
    built_in: bool
    settings: dict[str, Value]
    seed: int
    rois: int  # ROI count
    points: int  # time point count; 0 for connectivity matrices
    atlas: dict[str, object]
    # The atlas and the ROI count of each borrowed cohort that has a separate sketch.
    source_atlases: list[tuple[dict[str, object], int]] = field(default_factory=list)
    target: StoredTarget = field(default_factory=StoredTarget)
    threshold: Threshold = DEFAULT_THRESHOLD
    cuts_scans: bool = True  # truncate to `points`, even if the method accepts any length
    has_classifier: bool = True
    per_session: bool = False
    adjust: tuple[str, ...] = ()
    harmonise: str = ""
    seen: TrainingRanges = field(default_factory=TrainingRanges)
    weights: str  # name of the weights file in the same directory
    arrays: list[str] = field(default_factory=list)  # weights to restore as NumPy arrays
    provenance: dict[str, object]
    card: ModelCard | None = None
    calibration: Calibration | None = None
