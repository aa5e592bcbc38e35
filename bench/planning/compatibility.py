"""Checks that a cohort is valid input for a stored model."""

from dataclasses import dataclass, replace

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError, format_truncated_list
from bench.core.options import format_option
from bench.core.warnings import DistributionShiftWarning, emit_warning
from bench.datasets.atlases.definitions import reorder_rois
from bench.datasets.atlases.geometry import has_geometry
from bench.datasets.atlases.mapping import AtlasMap, match_atlases
from bench.datasets.cohort import Cohort
from bench.datasets.identity.fingerprinting import compute_profiles
from bench.datasets.identity.overlap import mask_sketched_subjects
from bench.datasets.validation.roi_order import MeanProfile, check_matching_rois
from bench.methods.base import Method
from bench.methods.probe.atlas_transfer import can_map_method, map_method
from bench.planning.joining import check_atlas, describe_mapping, describe_missing_geometry
from bench.planning.plan import format_required_inputs, get_required_inputs
from bench.storage.models import Model

TR_FACTOR = 1.2  # how far a TR may lie outside the training scans' range
# Real scans of at least this many ROIs correlate with their mean at 0.5 or more.
MIN_ATLAS_ROIS, ASSUMED_CONSISTENCY = 50, 0.5


@dataclass(frozen=True)
class ModelInput:
    """A cohort that is ready for prediction, and the fitted method that reads it."""

    method: Method
    cohort: Cohort
    is_mapped: bool  # whether the cohort came on another atlas than the model
    is_training_subject: Array  # a mask of the scans


def adapt_to_model(model: Model, cohort: Cohort) -> ModelInput:
    """Prepare `cohort` for `model`. On another atlas, map either the weights or the scans."""
    atlas_map = match_model_atlas(model, cohort)
    if atlas_map.is_same_atlas:
        prepared = prepare_model_input(model, cohort)
        return ModelInput(model.method, prepared, False, mask_training_subjects(model, prepared))
    if can_map_method(model.method):
        method, prepared = map_method(model.method, atlas_map.invert()), cohort
        note = describe_mapping(atlas_map.invert(), "the model", cohort.name, "weights")
    else:
        method, prepared = model.method, atlas_map.map_cohort(cohort, model.atlas)
        note = describe_mapping(atlas_map, cohort.name, "the model", "scans")
    prepared = _prepare_scans(model, prepared)
    emit_warning(
        f"{note} Rankings transfer between atlases, but probabilities and the threshold are not "
        "calibrated for this one.",
        DistributionShiftWarning,
    )
    return ModelInput(method, prepared, True, mask_training_subjects(model, cohort))


def match_model_atlas(model: Model, cohort: Cohort) -> AtlasMap:
    """Return the map from the atlas of `cohort` to that of `model`, or raise `BenchError`."""
    try:
        atlas_map = match_atlases(cohort.atlas, cohort.scans.rois, model.atlas, model.rois)
    except BenchError as error:
        hint = "" if has_geometry(cohort.atlas) else describe_missing_geometry([cohort.name])
        if not has_geometry(model.atlas):
            hint = f" To map between atlases, fit the model with {format_option('atlas')}."
        raise BenchError(
            f"{cohort.name} has another atlas than the model: it {error}.{hint}"
        ) from None
    if not atlas_map.is_same_atlas:
        check_atlas(cohort)
    return atlas_map


def prepare_model_input(model: Model, cohort: Cohort) -> Cohort:
    """Return `cohort` in the model's ROI order and scan length. It must have the model's atlas."""
    try:
        cohort = reorder_rois(cohort, model.atlas, model.rois)
    except BenchError as error:
        raise BenchError(f"{cohort.name} has another atlas than the model: it {error}.") from None
    check_model_rois(model, cohort)
    return _prepare_scans(model, cohort)


def check_model_rois(model: Model, cohort: Cohort) -> None:
    """Reject scans on the model's atlas whose connectivity shows another ROI order."""
    if model.method.reads != "nothing" and (mean_profile := _get_mean_profile(model)):
        check_matching_rois(cohort, mean_profile, "the model's training scans")


def _prepare_scans(model: Model, cohort: Cohort) -> Cohort:
    """Check that `cohort` has the inputs that `model` needs, and truncate it as in training."""
    scans, method = cohort.scans, model.method
    if missing_inputs := get_required_inputs(method) - scans.available_inputs:
        raise BenchError(
            f"This {model.name} model needs {format_required_inputs(missing_inputs)}; "
            f"{cohort.name} lacks it."
        )
    if method.depends_on_tr:
        _check_tr(model, cohort)
    if method.reads == "signals":
        if scans.points < model.points:
            raise BenchError(
                f"The scans have {scans.points} time points; the model needs {model.points}."
            )
        return replace(cohort, scans=scans.with_signals(scans.signals[:, : model.points]))
    if model.truncates_scans and model.points and scans.has_series:
        return replace(cohort, scans=scans.truncate(model.points))
    return cohort


def mask_training_subjects(model: Model, cohort: Cohort) -> Array:
    """Return a mask of the scans whose subject the model, or a source of it, was trained on."""
    if not model.has_subject_sketch:
        return np.zeros(len(cohort), dtype=bool)
    atlas_map = match_model_atlas(model, cohort)
    mask = mask_sketched_subjects(model.sketch, cohort, atlas_map)
    if atlas_map.is_same_atlas:  # the model may know more about this atlas than the cohort does
        cohort = replace(atlas_map.map_cohort(cohort, model.atlas), atlas=model.atlas)
    for source in model.source_sketches:
        atlas_map = match_atlases(cohort.atlas, cohort.scans.rois, source.atlas, source.roi_count)
        mask |= mask_sketched_subjects(source.arrays, cohort, atlas_map)
    return mask


def _check_tr(model: Model, cohort: Cohort) -> None:
    if "tr" not in model.training_ranges.numbers:
        return
    lowest, highest = model.training_ranges.numbers["tr"]
    training_range = f"{lowest:.3g} s" if lowest == highest else f"{lowest:.3g} to {highest:.3g} s"
    tr = cohort.scans.tr
    outlier_indices = np.flatnonzero((tr < lowest / TR_FACTOR) | (tr > highest * TR_FACTOR))
    if len(outlier_indices):
        examples = format_truncated_list(
            [f"{cohort.subjects[index]} has {tr[index]:.3g} s" for index in outlier_indices], 3
        )
        raise BenchError(
            f"{model.name} reads signals time point by time point, and was trained at a TR of "
            f"{training_range}; {examples}. Resample the scans, or use a method that reads "
            "connectivity, such as tangent-lr."
        )
    if np.isnan(tr).any():
        emit_warning(
            f"This model is valid for a TR near {training_range}. "
            f"Pass {format_option('tr')} to have that checked.",
            DistributionShiftWarning,
        )


def _get_mean_profile(model: Model) -> MeanProfile | None:
    """Return the mean connectivity of the training scans, as far as the model stores it."""
    if "mean" in model.sketch:
        scan_count = len(model.sketch.get("scans", ())) or model.provenance["subjects"]
        return MeanProfile(model.sketch["mean"], scan_count)
    whitening = model.method.state.get("whitening")
    if whitening is None or model.method.reads != "connectivity" or model.rois < MIN_ATLAS_ROIS:
        return None
    # The tangent model of an older release has only the inverse square root of the mean matrix.
    covariance = np.linalg.inv(np.linalg.matrix_power(np.asarray(whitening, dtype=float), 2))
    scale = np.sqrt(covariance.diagonal())
    (profile,) = compute_profiles([covariance / np.outer(scale, scale)], are_series=False)
    return MeanProfile(ASSUMED_CONSISTENCY * profile, model.provenance["subjects"])
