"""Assembly of an `Explanation` from a model's summaries, its atlas and any training cohort."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError, format_truncated_list
from bench.core.options import format_option
from bench.core.warnings import ConfoundWarning, emit_warning
from bench.datasets import loading
from bench.datasets.atlases.geometry import (
    has_geometry,
    resolve_geometry,
    resolve_networks,
    select_atlas_rois,
)
from bench.datasets.atlases.roi_names import find_columns, find_misplaced_names
from bench.datasets.cohort import Atlas, Cohort
from bench.datasets.options import ABIDE_PCP, USER_SOURCES, CohortOptions
from bench.datasets.preparation.nuisance import attach_nuisance_columns
from bench.datasets.readers.atlas_files import read_atlas
from bench.datasets.targets import Target
from bench.evaluation import fitting
from bench.models.explanation.importance import (
    compute_importance,
    encode_fingerprint,
    is_explainable,
    run_adjusted_network_test,
)
from bench.models.explanation.networks import NetworkTest
from bench.storage.models import Model


@dataclass(frozen=True)
class Explanation:
    """The inputs of the tables and figures."""

    summaries: dict[str, Array]
    atlas: Atlas  # with a name for every ROI, and any centres and networks
    target: Target
    network_test: NetworkTest | None
    omissions: list[str]  # sentences that say what is left out, and why

    @property
    def is_attribution(self) -> bool:
        """Whether `pattern` comes from integrated gradients, and is not an activation pattern."""
        return "pattern" not in self.summaries

    @property
    def pattern(self) -> Array | None:
        """The signed value of each connection; None if the model reads no connections."""
        return self.summaries.get("pattern", self.summaries.get("attribution"))

    @cached_property
    def connection_weights(self) -> Array:
        """The importance of each connection, before normalization."""
        if self.pattern is None:
            return np.zeros(math.comb(len(self.atlas.names), 2))
        return np.abs(self.pattern) if self.is_attribution else self.pattern**2

    @cached_property
    def roi_importance(self) -> Array:
        """Each ROI's fraction of the importance: half that of its connections, plus its own."""
        roi_count = len(self.atlas.names)
        weights = self.summaries.get("roi_attribution", np.zeros(roi_count))
        for ends in np.triu_indices(roi_count, 1):
            weights = weights + np.bincount(ends, self.connection_weights / 2, roi_count)
        return normalize_weights(weights)


def normalize_weights(weights: Array) -> Array:
    """Scale `weights` to a sum of 1, unless all are 0."""
    return np.asarray(weights / (weights.sum() or 1))


def load_explanation(model: Model, options: CohortOptions, dataset: Any = None) -> Explanation:
    """Return the explanation of `model`. What it lacks is computed from `dataset`, if given."""
    _check_explainable(model)
    cohort = None if dataset is None else _load_training_cohort(model, dataset, options)
    summaries = dict(model.explanation)
    stored_test = summaries.pop("network_test", None)
    test = None if stored_test is None else NetworkTest.from_array(stored_test)
    atlas, omissions = _resolve_atlas(model, options, test, cohort is not None)
    if test and tuple(test.networks) != atlas.networks:
        test = None
    is_complete = summaries.pop("fingerprint", None) is not None
    advice = (
        f"Pass the training cohort, {model.provenance['dataset']}, as {format_option('dataset')} "
        "with the options that loaded it, or fit the model again."
    )
    if cohort is not None:
        with fitting.wrap_errors(model.name):
            summaries = summaries if is_complete else compute_importance(model.method, cohort)
        if atlas.networks and not test:
            test = run_adjusted_network_test(model.method, cohort, atlas.networks)
    else:
        if summaries and not is_complete:
            omissions.append(f"This model of an earlier release stores no stability. {advice}")
        if atlas.networks and not test:
            omissions.append(
                "Left out networks.csv and the network matrix: the test permutes subjects, which a "
                f"model does not store, and `fit` did not test these networks. {advice}"
            )
    if not summaries:
        raise BenchError(f"This {model.name} model stores no attributions. {advice}")
    if test and all(p is None for p in test.p_fwe):
        emit_warning(
            "No pair of networks can be tested: the target is determined by "
            f"{', '.join(test.covariates) or 'the intercept'}.",
            ConfoundWarning,
        )
    arrays = {name: array.astype(np.float64) for name, array in summaries.items()}
    explanation = Explanation(arrays, atlas, model.method.target, test, omissions)
    if not explanation.roi_importance.any():
        emit_warning("The model's output depends on no ROI, so every importance is 0.")
    if explanation.pattern is None:
        omissions.append(
            f"Left out connections.csv and the circular plot: the output of {model.name} is "
            "attributed to ROIs, and to no connection."
        )
    return explanation


def _check_explainable(model: Model) -> None:
    if not model.has_classifier:
        raise BenchError(f"This {model.name} encoder has no classifier, so no output to explain.")
    if not is_explainable(model.method):
        raise BenchError(
            f"{model.name} cannot be explained: it has no weights on connections, and is not a "
            "neural network that is differentiable in the inputs of one scan. Use a method such as "
            "tangent-lr, fenet, gcn or bnt."
        )


def _load_training_cohort(model: Model, dataset: Any, options: CohortOptions) -> Cohort:
    """Load the labelled scans that `model` was trained on, or raise `BenchError`."""
    source_type = loading.detect_source_type(dataset)
    if source_type not in USER_SOURCES:  # `atlas` then only describes the ROIs
        atlas_name = model.atlas.name if source_type == ABIDE_PCP else ""
        options = replace(options, atlas=atlas_name or None, atlas_labels=None)
    cohort = loading.load_dataset(dataset, options)
    labelled = cohort[cohort.target.is_known(cohort.labels)]
    # A borrowed cohort may have shortened the common length, on which the fingerprint depends.
    truncated = replace(labelled, scans=labelled.scans.truncate(model.points))
    if "fingerprint" in model.explanation:
        is_same = np.array_equal(encode_fingerprint(truncated), model.explanation["fingerprint"])
    else:
        is_same = cohort.fingerprint == model.provenance.get("fingerprint")
    if not is_same:
        raise BenchError(
            f"{cohort.name} is not the cohort that the model was trained on, "
            f"{model.provenance['dataset']}: its scans, labels or covariates differ. Pass the same "
            f"{format_option('dataset')} and cohort options as to `fit`."
        )
    cohort = truncated if model.truncates_scans else labelled
    return attach_nuisance_columns(cohort, [*model.adjust, model.harmonise])


def _resolve_atlas(
    model: Model, options: CohortOptions, test: NetworkTest | None, has_cohort: bool
) -> tuple[Atlas, list[str]]:
    """Return the atlas with names, centres and networks where known, and what is left out."""
    atlas, download_error = model.atlas, ""
    if test:
        atlas = replace(atlas, networks=tuple(test.networks))
    if options.atlas:
        atlas = _apply_atlas(atlas, read_atlas(options.atlas, options.atlas_labels), model.rois)
    has_names = bool(atlas.names)
    try:
        if has_geometry(atlas) and not atlas.centres:
            atlas = resolve_geometry(atlas)
        # A user's own geometry causes a download only if that leads to a test.
        networks = resolve_networks(atlas, download=has_cohort or bool(atlas.name))
        atlas = replace(atlas, networks=networks)
    except BenchError as error:
        download_error = str(error)
    numbers = atlas.codes or tuple(map(str, range(1, model.rois + 1)))
    if not atlas.names or (not has_names and atlas.names == numbers):
        atlas = replace(atlas, names=tuple(f"ROI {number}" for number in numbers))

    omissions = []
    advice = download_error or f"Pass {format_option('atlas')}: a name, a label image or a table."
    if not atlas.centres:
        omissions.append(f"Left out the glass brain, which needs ROI coordinates. {advice}")
    elif not download_error:
        advice = (
            f"To assign Yeo's networks, pass the training cohort as {format_option('dataset')}, or "
            "run `bench data fetch-atlas yeo7` before `fit`."
        )
    if not atlas.networks:
        omissions.append(
            "Left out networks.csv and the network matrix, which need the network of each ROI, as "
            f"in an atlas table's `network` column. {advice}"
        )
    return atlas, omissions


def _apply_atlas(stored: Atlas, requested: Atlas, roi_count: int) -> Atlas:
    """Return `requested` in the ROI order of `stored`, which supplies what it lacks."""
    requested_count = len(requested.codes or requested.names)
    indices = find_columns(requested.names, stored.names) or find_columns(
        requested.codes, stored.codes
    )
    if indices:
        requested = select_atlas_rois(requested, indices)
    elif requested_count != roi_count:
        raise BenchError(f"The atlas has {requested_count} ROIs, and the model has {roi_count}.")
    elif (
        requested.names
        and stored.names
        and (misplaced := find_misplaced_names(requested.names, stored.names))
    ):
        raise BenchError(
            "The atlas has only some of the model's ROI names, and these at other indices: "
            f"{format_truncated_list(misplaced, 3)}."
        )
    located = requested if has_geometry(requested) else stored
    return replace(
        located,
        names=requested.names or stored.names,
        networks=requested.networks or stored.networks,
    )
