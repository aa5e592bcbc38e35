"""Training of one method on a whole cohort."""

import logging
import re
import time
from dataclasses import replace

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.datasets.cohort import Cohort
from bench.datasets.identity.duplicates import Sketch
from bench.datasets.identity.overlap import sketch_cohort
from bench.datasets.targets import DEFAULT_THRESHOLD
from bench.evaluation import fitting
from bench.evaluation.configuration import Configuration
from bench.evaluation.protocols.base import Split
from bench.execution import memory
from bench.execution.devices import (
    get_method_processor,
    get_package_versions,
    retain_freed_memory,
    select_devices,
)
from bench.methods.base import Method
from bench.methods.probe.base import BaseEstimatorMethod, BaseProbeMethod
from bench.methods.registry import MethodSpec
from bench.models.card import make_card
from bench.models.explanation.importance import compute_explanation
from bench.models.outliers import fit_outlier_reference
from bench.models.validation import SKIPPED_VALIDATION, log_validation_cost, validate_model
from bench.planning.coding import summarize_columns
from bench.planning.options import RunOptions
from bench.planning.sources import Sources, plan_on_cohort
from bench.storage.models import EMPTY_STATE_ERROR, Model, find_serialization_error

logger = logging.getLogger(__name__)

RELOAD_CHECK_SCANS = 32


def plan_model(
    method_spec: MethodSpec, cohort: Cohort, sources: Sources, options: RunOptions
) -> Configuration:
    """Return the single configuration of a model."""
    configuration, *others = plan_on_cohort([method_spec], cohort, sources, options)
    if others:
        raise BenchError("A model has one value for each setting.")
    if configuration.skip_reason:
        raise BenchError(
            f"{method_spec.name} cannot be trained on {cohort.name}: it "
            f"{configuration.skip_reason}."
        )
    return configuration


def train_encoder(configuration: Configuration, seed: int, device: str) -> Model:
    """Pre-train on every scan, and read no label."""
    if not configuration.method_spec.method.has_pretraining:
        raise BenchError(
            f"{configuration.method_spec.name} does not pre-train, so it has no encoder to store."
        )
    split = configuration.protocol.make_training_split(configuration.cohort, seed)
    logger.info(f"Pre-training {configuration}, on {len(split.pretrain)} scans.")
    pretrained = _pretrain(configuration, split, device)
    _drop_features(pretrained)
    serialization_error = "" if pretrained.state else EMPTY_STATE_ERROR
    return replace(
        _make_model(configuration, pretrained),
        has_classifier=False,
        serialization_error=serialization_error,
    )


def train_model(
    configuration: Configuration, seed: int, device: str, skip_cross_validation: bool = False
) -> Model:
    """Train on every scan, with every label, and cross-validate for the card and calibration."""
    cohort, split = (
        configuration.cohort,
        configuration.protocol.make_training_split(configuration.cohort, seed),
    )
    primary = cohort[split.labelled]
    if not cohort.target.count_rarest_class(primary.labels, primary.groups)[0]:
        raise BenchError(f"{cohort.name} needs labels, and at least one subject of each class.")
    logger.info(f"Training {configuration}, with all {len(primary) + len(split.borrowed)} labels.")
    if not skip_cross_validation:
        log_validation_cost(configuration)
    start_time = time.perf_counter()
    trained = _fit(configuration, split, device)
    seconds, validation = time.perf_counter() - start_time, SKIPPED_VALIDATION
    with fitting.wrap_errors(configuration.method_spec.name):
        if not skip_cross_validation:
            validation = validate_model(configuration, trained, device, seconds)
        model = replace(
            _make_model(configuration, trained),
            threshold=configuration.compute_threshold(split),
            calibration=validation.calibration,
            outlier_reference=_fit_outlier_reference(configuration),
            explanation=compute_explanation(trained, primary),
        )
        _drop_features(trained)
        if not trained.built_in:  # the test suite checks the round trip of the others
            sample = primary.scans[:RELOAD_CHECK_SCANS]
            error = find_serialization_error(configuration.method, trained, sample)
            model = replace(model, serialization_error=error)
    return replace(model, card=make_card(model, configuration, primary, validation))


def _fit(configuration: Configuration, split: Split, device_name: str) -> Method:
    pretrained = _pretrain(configuration, split, device_name)
    labelled = configuration.cohort.select_labelled(np.append(split.labelled, split.borrowed))
    with fitting.wrap_errors(configuration.method_spec.name):
        # The calibration and the explanation read the features again.
        if isinstance(pretrained, BaseProbeMethod) and pretrained.built_in:
            pretrained.cache_features(labelled.scans)
        return fitting.fit_method(pretrained, labelled)


def _drop_features(method: Method) -> None:
    """Remove the training scans' features, which a model must not keep."""
    if isinstance(method, BaseEstimatorMethod):
        method = method.extractor
    if isinstance(method, BaseProbeMethod):
        method.feature_cache = None


def _fit_outlier_reference(configuration: Configuration) -> dict[str, Array]:
    """Fit on the primary cohort's scans, truncated as `predict` truncates new ones."""
    cohort = configuration.cohort
    scan_count = configuration.protocol.count_primary_scans(cohort)
    scans = cohort.scans[:scan_count]
    if configuration.method.reads == "signals":
        scans = scans.with_signals(scans.signals)
    return fit_outlier_reference(scans, cohort.groups[:scan_count])


def _pretrain(configuration: Configuration, split: Split, device_name: str) -> Method:
    device = select_devices(device_name, [configuration.method])[0]
    if device == "cpu":
        memory.check_fit_memory(configuration, len(configuration.cohort))
    retain_freed_memory()
    with fitting.wrap_errors(configuration.method_spec.name):
        return fitting.pretrain_method(
            configuration.method, configuration.cohort.scans[split.pretrain], split.seed, device
        )


def _make_model(configuration: Configuration, trained: Method) -> Model:
    cohort = configuration.cohort
    provenance = {
        "dataset": cohort.name,
        "diagnosis": cohort.diagnosis,
        "fingerprint": cohort.fingerprint,
        "subjects": cohort.count_people(),
        "patients": cohort.count_people(label=1),
        "variant": _format_variant(configuration),
        "device": get_method_processor(trained),
        "precision": trained.training_precision,
        "versions": get_package_versions(),
    }
    sketch = _sort_sketch(sketch_cohort(cohort))
    if configuration.variant.start_from:  # the encoder's training subjects are unknown
        sketch = {"mean": sketch["mean"]}
    source_sketches = configuration.source_sketches.get() if configuration.source_sketches else ()
    trained.device = "cpu"  # so that it predicts the same before and after it is stored
    return Model(
        name=configuration.method_spec.name,
        method=trained,
        rois=cohort.scans.rois,
        points=cohort.scans.points,
        atlas=cohort.atlas,
        threshold=DEFAULT_THRESHOLD,
        training_ranges=summarize_columns(
            cohort, [*configuration.variant.adjust, configuration.variant.harmonise]
        ),
        provenance=provenance,
        sketch=sketch,
        source_sketches=tuple(
            replace(source, arrays=_sort_sketch(source.arrays)) for source in source_sketches
        ),
        truncates_scans=bool(cohort.cut_reason),
        per_session=cohort.has_changing_target,
        adjust=configuration.variant.adjust,
        harmonise=configuration.variant.harmonise,
    )


def _format_variant(configuration: Configuration) -> str:
    """Format the variant without the suffixes of `get_unique_name`, which may be file paths."""
    variant = configuration.variant
    borrow, pretrain_on = (
        tuple(re.sub(r" \(.*\)$", "", name) for name in names)
        for names in (variant.borrow, variant.pretrain_on)
    )
    return str(replace(variant, borrow=borrow, pretrain_on=pretrain_on))


def _sort_sketch(sketch: Sketch) -> dict[str, Array]:
    """Sort the scans of `sketch` by hash, since a manifest's order often follows the labels."""
    order = np.argsort(sketch["scans"], kind="stable")
    return {name: array if name == "mean" else array[order] for name, array in sketch.items()}
