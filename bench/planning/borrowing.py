"""Source models for the methods that are linear in connectivity.

Such a method is trained once on a source cohort's own atlas, or is read from a stored model. Its
weights are then mapped to the primary atlas, and stacked with the primary model in each fold.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np

from bench.core.errors import BenchError, format_truncated_list
from bench.core.hashing import compute_hash
from bench.core.lazy import Lazy
from bench.core.options import format_option
from bench.core.threads import limit_blas_threads
from bench.datasets.atlases.mapping import AtlasMap
from bench.datasets.cohort import Cohort
from bench.datasets.paths import expand_user_path
from bench.datasets.preparation.nuisance import attach_nuisance_columns
from bench.datasets.targets import Target
from bench.evaluation import fitting
from bench.evaluation.configuration import Configuration
from bench.evaluation.protocols.base import MIN_LABELLED_PER_CLASS
from bench.evaluation.protocols.leave_site_out import LeaveSiteOut
from bench.methods.base import Method
from bench.methods.probe.base import BaseConnectivityMethod
from bench.methods.probe.transfer import Borrowing, SourceModel
from bench.planning.compatibility import check_model_rois, mask_training_subjects, match_model_atlas
from bench.planning.joining import AlignedCohort, describe_mapping
from bench.storage.keys import hash_source_cohort
from bench.storage.models import MODEL_FILENAME, Model, read_model

logger = logging.getLogger(__name__)

# By content hash, so that all planned configurations with equal inputs share one training.
_source_models: WeakValueDictionary[str, Lazy[SourceModel]] = WeakValueDictionary()


@dataclass(frozen=True)
class BorrowedModel:
    """A stored model that `borrow` names."""

    name: str
    model: Model

    @classmethod
    def load(cls, item: Any) -> Self | None:
        """Load `item` if it is a model or a model's directory, and return None for a dataset."""
        if isinstance(item, Model):
            borrowed = cls(f"{item.provenance['dataset']}-model", item)
        elif isinstance(item, str | Path) and (expand_user_path(item) / MODEL_FILENAME).is_file():
            directory = expand_user_path(item)
            borrowed = cls(directory.resolve().name, read_model(directory))
        else:
            return None
        model = borrowed.model
        if not (isinstance(model.method, BaseConnectivityMethod) and model.has_classifier):
            raise BenchError(
                f"{borrowed.name} is a {model.name} model without weights on connections, so it "
                "cannot be borrowed. Fit tangent-lr, fenet-plus or correlation-lr with labels, or "
                f"use {format_option('start_from')}."
            )
        if not (
            model.has_subject_sketch and "correlation" in model.method.get_state_group("probe")
        ):
            raise BenchError(
                f"{borrowed.name} lacks its cross-validated score or the record of its training "
                "subjects, so it cannot be borrowed. Fit it again with this version, without "
                f"{format_option('start_from')}."
            )
        return borrowed

    @property
    def target(self) -> Target:
        """The model's prediction target."""
        return self.model.method.target

    @property
    def diagnosis(self) -> str:
        """The diagnosis of the model's patients, or "" if it is unknown."""
        return str(self.model.provenance.get("diagnosis", ""))

    def match_cohorts(self, cohort: Cohort, test_cohort: Cohort) -> tuple[AtlasMap, list[str]]:
        """Return the map to the atlas of `cohort`, and notes. Reject overlap with `test_cohort`."""
        atlas_map = match_model_atlas(self.model, cohort).invert()
        notes = []
        if atlas_map.is_same_atlas:
            check_model_rois(self.model, atlas_map.invert().map_cohort(cohort, self.model.atlas))
        else:
            notes.append(describe_mapping(atlas_map, self.name, cohort.name, "weights"))
        overlap = test_cohort.subjects[mask_training_subjects(self.model, test_cohort)].tolist()
        if overlap:
            raise BenchError(
                f"{self.name} was trained on {len(overlap)} scans of subjects in "
                f"{test_cohort.name} ({format_truncated_list(overlap, 3)}), so it cannot be "
                "borrowed. Exclude those subjects, or borrow the model's cohort, from which they "
                "are removed."
            )
        return atlas_map, notes


@dataclass
class SourceModelFactory:
    """The source cohorts and stored models of one primary cohort."""

    cohorts: Sequence[AlignedCohort]
    models: Sequence[tuple[BorrowedModel, AtlasMap]]

    def add_borrowing(self, configuration: Configuration) -> Configuration:
        """Return `configuration` with a method that is stacked with the source models."""
        method = configuration.method.copy()
        assert isinstance(method, BaseConnectivityMethod)
        excluded_sites = set()
        if isinstance(configuration.protocol, LeaveSiteOut):  # test sites must remain unseen
            excluded_sites = set(configuration.cohort.scans.site.tolist())
        sources: dict[str, Lazy[SourceModel]] = {}
        for aligned in self.cohorts:
            cohort = _exclude_sites(aligned.cohort, excluded_sites)
            known = cohort.target.is_known(cohort.labels)
            count, class_name = cohort.target.count_rarest_class(
                cohort.labels[known], cohort.groups[known]
            )
            if count < MIN_LABELLED_PER_CLASS:
                reason = f"has {count} {class_name} in the source to learn from"
                return replace(configuration, skip_reason=configuration.skip_reason or reason)
            sources |= self._get_cohort_model(configuration, cohort, aligned.atlas_map)
        for borrowed, atlas_map in self.models:
            sources |= _get_stored_model(borrowed, atlas_map, excluded_sites)
        method.borrowing = Borrowing(tuple(sources.values()), compute_hash(*sources))
        return replace(configuration, method=method)

    def _get_cohort_model(
        self, configuration: Configuration, cohort: Cohort, atlas_map: AtlasMap
    ) -> dict[str, Lazy[SourceModel]]:
        """Return the model that will be trained on `cohort`, under a hash of its inputs."""
        method, variant = configuration.method.copy(), configuration.variant
        for input_name in method.reduced.keys() - cohort.scans.available_inputs:
            method.configure(method.reduced[input_name])
        method.transductive = False
        with_columns = attach_nuisance_columns(cohort, variant.confounds)
        key = compute_hash(
            hash_source_cohort(cohort, variant.confounds),
            [method.name, method.keyed_settings, variant.adjust, variant.harmonise],
            atlas_map.content_hash,
        )
        model = Lazy(lambda: _make_source_model(_train_method(method, with_columns), atlas_map))
        return {key: _source_models.setdefault(key, model)}


def make_source_only_variant(configuration: Configuration) -> Configuration:
    """Return the control of a configuration from `SourceModelFactory.add_borrowing`."""
    method = configuration.method.copy()
    assert isinstance(method, BaseConnectivityMethod)
    if method.borrowing:
        method.borrowing = replace(method.borrowing, source_only=True)
    # A search would select on the primary labels, which this control must not read.
    variant = configuration.variant.to_source_only()
    skip_reason = configuration.skip_reason
    if variant.search:
        skip_reason = skip_reason or "has nothing to tune without the primary cohort's labels"
    return replace(configuration, method=method, variant=variant, skip_reason=skip_reason)


def _exclude_sites(cohort: Cohort, sites: set[str]) -> Cohort:
    is_kept = ~np.isin(cohort.scans.site, list(sites))
    return cohort if is_kept.all() else cohort[is_kept]


def _get_stored_model(
    borrowed: BorrowedModel, atlas_map: AtlasMap, excluded_sites: set[str]
) -> dict[str, Lazy[SourceModel]]:
    training_sites = borrowed.model.training_ranges.categories.get("site", ())
    if shared_sites := sorted(excluded_sites.intersection(training_sites)):
        raise BenchError(
            f"{borrowed.name} was trained on the site {format_truncated_list(shared_sites)}, which "
            f"{format_option('protocol', 'site')} must leave out."
        )
    method = borrowed.model.method
    weights = method.get_state_group("probe")["weight"]
    key = compute_hash(weights.tobytes(), atlas_map.content_hash)
    return {key: Lazy(lambda: _make_source_model(method, atlas_map))}


@limit_blas_threads()
def _train_method(method: Method, cohort: Cohort) -> Method:
    logger.info(f"Training {method.name} on the source cohort {cohort.name}.")
    labelled = cohort.select_labelled(np.flatnonzero(cohort.target.is_known(cohort.labels)))
    with fitting.wrap_errors(method.name):
        return fitting.fit_method(fitting.pretrain_method(method, cohort.scans, 0, "cpu"), labelled)


def _make_source_model(method: Method, atlas_map: AtlasMap) -> SourceModel:
    """Map the weights on the connections of a fitted `method`. Those on covariates are dropped."""
    probe = method.get_state_group("probe")
    edge_count = math.comb(len(atlas_map.overlap), 2)
    weight = probe["weight"][:edge_count].reshape(edge_count, -1).T
    return SourceModel(
        atlas_map.map_edges(weight), probe["correlation"], float(probe["subject_count"])
    )
