"""The model card. It contains only group-level facts, since a model may be shared."""

from collections.abc import Iterator

import numpy as np

from bench.datasets.cohort import Cohort
from bench.datasets.validation.confounds import collect_confound_warnings
from bench.evaluation.configuration import Configuration
from bench.evaluation.metrics.registry import get_scoring
from bench.models.conformal import describe_unbounded_outputs
from bench.models.validation import Validation, has_trained_network
from bench.storage.model_records import ModelCard
from bench.storage.models import Model


def make_card(
    model: Model, configuration: Configuration, cohort: Cohort, validation: Validation
) -> ModelCard:
    """Describe `model`. `cohort` has its labelled training scans, without borrowed ones."""
    atlas_name = model.atlas.name or "unnamed"
    return ModelCard(
        method=f"{model.name} {model.provenance['variant']}".strip(),
        cohort=_describe_cohort(model, cohort),
        atlas=f"{atlas_name}, {model.rois} ROIs",
        validation=validation.description,
        scores=validation.scores,
        limits=list(_iter_limits(model, configuration, cohort, validation)),
    )


def _describe_cohort(model: Model, cohort: Cohort) -> str:
    parts = [
        f"{cohort.name}, {cohort.count_people():,} subjects ({cohort.describe_labels()})",
        f"{len(cohort):,} {'scans' if cohort.scans.has_series else 'connectivity matrices'}",
    ]
    if cohort.diagnosis and not cohort.target.column:
        parts.append(f"diagnosis {cohort.diagnosis}")
    if site_count := _count_sites(cohort):
        parts.append(f"{site_count} site{'s' * (site_count > 1)}")
    for name, template in {"age": "age {}", "tr": "TR {} s"}.items():
        if bounds := model.training_ranges.numbers.get(name):
            parts.append(template.format(" to ".join(dict.fromkeys(f"{x:.3g}" for x in bounds))))
    return "; ".join(parts)


def _count_sites(cohort: Cohort) -> int:
    return int(np.count_nonzero(np.unique(cohort.scans.site) != ""))


def _iter_limits(
    model: Model, configuration: Configuration, cohort: Cohort, validation: Validation
) -> Iterator[str]:
    yield "For research only. A prediction is not a diagnosis."
    yield (
        "Scores and coverage apply to new subjects from the training population. A new site, "
        "scanner, preprocessing pipeline or atlas voids them."
    )
    if cohort.target.class_names:
        yield "Probabilities reflect the class proportions of the training cohort."
    scoring = get_scoring(cohort.target)
    score = validation.scores.get(scoring.primary_metric)
    if score and (score.low is None or score.low <= scoring.chance_level):
        yield f"The cross-validated {score.title} is not significantly above chance."
    if not validation.scores:
        yield "The model's performance is unknown: it was not cross-validated."
    if not validation.calibration:
        yield "The model gives no prediction sets or intervals."
    elif message := describe_unbounded_outputs(validation.calibration, cohort.target):
        yield message
    if configuration.variant.quick and has_trained_network(model.method):
        yield "This is a trial run: the network was trained for only a tenth of its epochs."
    for warning in collect_confound_warnings(cohort):
        yield f"In the training cohort, {warning}."
    if model.has_subject_sketch:
        yield (
            "The model contains fingerprints of its training subjects, which can reveal who took "
            "part and their labels. Share it only where their consent allows that."
        )
    if model.method.depends_on_tr:
        yield "The method reads individual time points, so it is valid only near the training TR."
