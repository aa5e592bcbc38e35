"""Prediction for new scans with a trained model.

A model gives a confident probability for any input, so each mismatch has to be caught here.
"""

import logging

import numpy as np
import pandas as pd

from bench.core.arrays import Array
from bench.core.errors import BenchError, format_truncated_list
from bench.core.options import format_option
from bench.core.warnings import DistributionShiftWarning, LeakageWarning, emit_warning
from bench.datasets.cohort import Cohort
from bench.datasets.observations import make_session_ids
from bench.datasets.preparation.nuisance import attach_nuisance_columns, find_uncovered_rois
from bench.evaluation import fitting
from bench.evaluation.metrics.registry import get_scoring
from bench.models import conformal, outliers
from bench.planning.coding import check_model_coding
from bench.planning.compatibility import ModelInput, adapt_to_model
from bench.reports.frames import build_prediction_columns
from bench.storage.model_records import Calibration
from bench.storage.models import Model

logger = logging.getLogger(__name__)


def predict_cohort(model: Model, cohort: Cohort, per_scan: bool = False) -> pd.DataFrame:
    """Predict for each subject, session or scan; with labels, also compute the scores."""
    if not model.has_classifier:
        raise BenchError(
            f"This {model.name} encoder has no classifier. Use it with "
            f"{format_option('start_from')}."
        )
    _check_coverage(cohort)
    model_input = adapt_to_model(model, cohort)
    cohort = model_input.cohort
    check_model_coding(model, cohort)
    cohort = attach_nuisance_columns(cohort, [*model.adjust, model.harmonise], training=False)
    with fitting.wrap_errors(model.name):
        scan_predictions = fitting.compute_predictions(model_input.method, cohort.scans[:])
    per_session = model.per_session or cohort.has_changing_target
    units = cohort.observations
    if per_session and not cohort.has_changing_target:
        units = make_session_ids(cohort.people, cohort.sessions)
    row_ids = np.arange(len(cohort)) if per_scan else units
    indices, predictions = fitting.average_by_subject(row_ids, scan_predictions)
    target = model.method.target
    columns = build_prediction_columns(target, predictions, model.threshold)
    table = pd.DataFrame({"subject": cohort.subjects[indices], **columns})
    if per_session:
        table["session"] = [cohort.details[index].session for index in indices]
    if per_scan:
        table["scan"] = cohort.scan_names
    _log_decision_threshold(model)
    if model.calibration:
        table = table.assign(
            **conformal.build_conformal_columns(model.calibration, target, predictions)
        )
        logger.info(conformal.describe_calibration(model.calibration, target))
        _warn_of_coverage(model, model.calibration, model_input)
    if model.outlier_reference:
        table["atypical"] = _mask_atypical_rows(model, model_input, row_ids)
    _log_missing_outputs(model)
    if cohort.target == target and target.is_known(cohort.labels).any():
        table.attrs["scores"] = _compute_scores(
            model, cohort, units, scan_predictions, model_input.is_training_subject
        )
    return table


def _log_decision_threshold(model: Model) -> None:
    class_names = model.method.target.class_names
    if isinstance(model.threshold, list):
        pairs = zip(class_names, model.threshold, strict=True)
        logger.info(
            "The prediction is the class with the highest ratio of probability to threshold: "
            f"{', '.join(f'{name} {threshold:.3g}' for name, threshold in pairs)}."
        )
    elif class_names:
        logger.info(
            f"The decision threshold is {model.threshold:.3g}: a higher probability predicts "
            f"{class_names[1]}."
        )


def _warn_of_coverage(model: Model, calibration: Calibration, model_input: ModelInput) -> None:
    """Warn if the prediction sets or intervals are trivial, or not calibrated for these scans."""
    target = model.method.target
    if message := conformal.describe_unbounded_outputs(calibration, target):
        emit_warning(message)
    training_sites = {site.casefold() for site in model.training_ranges.categories.get("site", ())}
    new_sites = [
        site
        for site in np.unique(model_input.cohort.scans.site).tolist()
        if site and training_sites and site.casefold() not in training_sites
    ]
    if model_input.is_mapped or new_sites:
        cause = f"at a new site ({format_truncated_list(new_sites)})"
        emit_warning(
            f"The {calibration.coverage:.0%} coverage of the "
            f"{'prediction sets' if target.class_names else 'intervals'} is not guaranteed "
            f"{'on another atlas' if model_input.is_mapped else cause}.",
            DistributionShiftWarning,
        )


def _mask_atypical_rows(
    model: Model, model_input: ModelInput, row_ids: Array
) -> Array | pd.arrays.BooleanArray:
    """Return whether each row has an atypical scan, or missing values on another atlas."""
    if model_input.is_mapped:
        logger.info("Connectivity is not comparable between atlases, so `atypical` is left empty.")
        row_count = len(np.unique(row_ids))
        return pd.arrays.BooleanArray(np.zeros(row_count, bool), mask=np.ones(row_count, bool))
    is_outlier = outliers.mask_outliers(model.outlier_reference, model_input.cohort.scans)
    count = f"{is_outlier.sum()} of {len(is_outlier)}"
    logger.info(
        f"{outliers.describe_outlier_threshold(model.outlier_reference)} Atypical scans: {count}."
    )
    if is_outlier.mean() > 0.5:
        emit_warning(
            f"{count} scans are atypical, so their predictions are unreliable. Check for "
            "artefacts, and that the preprocessing and scan length match the training scans'.",
            DistributionShiftWarning,
        )
    return np.asarray(fitting.average_by_subject(row_ids, is_outlier.astype(float))[1] > 0)


def _log_missing_outputs(model: Model) -> None:
    columns = "`prediction_set`" if model.method.target.class_names else "`lower` and `upper`"
    if not model.card:
        logger.info(
            "This model is from an earlier release and has no card, so the output lacks "
            f"`atypical` and {columns}. Fit it again to get them."
        )
        return
    if not model.calibration:
        logger.info(f"The output lacks {columns}. Cross-validation: {model.card.validation}.")
    if not model.outlier_reference:
        logger.info(
            f"The output lacks `atypical`, which needs {outliers.MIN_GROUP_COUNT} unrelated "
            "training subjects."
        )


def _compute_scores(
    model: Model, cohort: Cohort, units: Array, scan_predictions: Array, is_training_subject: Array
) -> dict[str, float]:
    """Score the labelled `units`, subjects or sessions, except those of training subjects."""
    if not model.has_subject_sketch:
        emit_warning(
            "This model keeps no record of its training subjects; scores may be too high.",
            LeakageWarning,
        )
    if overlap_count := len(set(cohort.people[is_training_subject].tolist())):
        emit_warning(
            f"The model was trained on {overlap_count} of these subjects; they are not scored.",
            LeakageWarning,
        )
    scored_indices = np.flatnonzero(cohort.target.is_known(cohort.labels) & ~is_training_subject)
    if not len(scored_indices):
        return {}
    first_scans, predictions = fitting.average_by_subject(
        units[scored_indices], scan_predictions[scored_indices]
    )
    indices = scored_indices[first_scans]
    _, sites = np.unique(cohort.scans.site[indices], return_inverse=True)
    scoring = get_scoring(cohort.target)
    scores = scoring.compute_scores(cohort.labels[indices], predictions, sites, model.threshold)
    score_texts = [
        f"{metric.title} {metric.format_value(scores[name])}"
        for name, metric in scoring.metrics.items()
        if not np.isnan(scores[name])
    ]
    subject_count = len(set(cohort.people[indices].tolist()))
    sessions = f"{len(indices)} sessions of " if len(indices) > subject_count else ""
    logger.info(
        f"Scores over {sessions}{subject_count} labelled subjects, in {scoring.unit}: "
        f"{', '.join(score_texts)}."
    )
    return scores


def _check_coverage(cohort: Cohort) -> None:
    scans = cohort.scans
    uncovered_counts = find_uncovered_rois(scans).sum(axis=1)
    uncovered = np.flatnonzero(uncovered_counts > scans.rois / 2)
    if len(uncovered):
        examples = [
            f"{cohort.subjects[index]} ({uncovered_counts[index]} of {scans.rois})"
            for index in uncovered
        ]
        raise BenchError(
            f"Most ROIs are missing or constant in {format_truncated_list(examples)}, so a "
            "prediction would be meaningless. Exclude those scans."
        )
