"""Planning of configurations that train on source cohorts, or are tested on an external one."""

import logging
from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bench.core.errors import BenchError
from bench.core.lazy import Lazy
from bench.core.options import ensure_list, format_option
from bench.datasets.auxiliary import load_with_auxiliary
from bench.datasets.cohort import Cohort
from bench.datasets.identity.overlap import TrainingSketch, sketch_cohort
from bench.datasets.options import CohortOptions
from bench.evaluation.configuration import Configuration
from bench.evaluation.protocols.base import SourceCounts
from bench.evaluation.protocols.transfer import ExternalValidation
from bench.evaluation.studies.base import MAIN_STUDY, Study
from bench.methods.probe.atlas_transfer import can_map_method
from bench.methods.probe.base import BaseConnectivityMethod
from bench.methods.registry import MethodSpec
from bench.planning.borrowing import BorrowedModel, SourceModelFactory, make_source_only_variant
from bench.planning.coding import check_cohort_coding
from bench.planning.encoders import StoredEncoder
from bench.planning.external import use_mapped_weights
from bench.planning.joining import (
    AlignedCohort,
    TargetOwner,
    align_cohorts,
    concatenate_cohorts,
    describe_mapping,
    describe_target_mismatch,
    get_unique_name,
    match_cohort_atlases,
)
from bench.planning.options import RunOptions, SourceOptions
from bench.planning.plan import Plan, get_label_fraction, plan_configurations
from bench.planning.source_only import make_source_only_control

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sources:
    """The loaded cohorts and models of `SourceOptions`."""

    options: SourceOptions = field(default_factory=SourceOptions)
    borrow: Sequence[Cohort] = ()
    pretrain_on: Sequence[Cohort] = ()
    test_on: Sequence[Cohort] = ()
    models: Sequence[BorrowedModel] = ()


def load_cohorts(
    dataset: Any, cohort_options: CohortOptions, options: SourceOptions, labelled: bool = True
) -> tuple[list[Cohort], Sources]:
    """Load the cohorts of `dataset`, and those of `options`."""
    datasets_by_role = {
        role: [] if value is None else ensure_list(value)
        for role, value in vars(options).items()
        if role in ("borrow", "pretrain_on", "test_on")
    }
    models = [(item, BorrowedModel.load(item)) for item in datasets_by_role["borrow"]]
    datasets_by_role["borrow"] = [item for item, model in models if model is None]
    auxiliary = [
        (item, role != "pretrain_on") for role, items in datasets_by_role.items() for item in items
    ]
    primary_cohorts, loaded = load_with_auxiliary(dataset, auxiliary, cohort_options, labelled)
    remaining = iter(loaded)
    by_role = {role: [next(remaining) for _ in items] for role, items in datasets_by_role.items()}
    return primary_cohorts, Sources(
        options, models=[model for _, model in models if model], **by_role
    )


def plan_with_sources(
    methods: Sequence[MethodSpec],
    cohorts: Sequence[Cohort],
    sources: Sources,
    options: RunOptions,
    study: Study = MAIN_STUDY,
) -> Plan:
    """Plan a run. With `borrow`, add the target-only and the source-only controls."""
    if sources.options.shared_ids and not (
        sources.borrow or sources.pretrain_on or sources.test_on
    ):
        raise BenchError(f"{format_option('shared_ids')} requires at least two cohorts.")
    if sources.test_on and (options.protocol != "cv" or options.folds):
        raise BenchError(
            f"{format_option('test_on')} defines the split. Omit {format_option('protocol')} and "
            f"{format_option('folds')}."
        )
    plan: Plan = {}
    test_cohorts: list[Cohort | None] = [*sources.test_on] or [None]
    for cohort in cohorts:
        for test_cohort in test_cohorts:
            planner = _SourcePlanner(methods, cohort, test_cohort, sources, options, study)
            plan |= planner.plan(with_controls=True)
    if sources.pretrain_on and not any(map(_has_pretraining, plan)):
        raise BenchError(
            f"{format_option('pretrain_on')} has no effect: none of these methods pre-trains."
        )
    return plan


def plan_on_cohort(
    methods: Sequence[MethodSpec], cohort: Cohort, sources: Sources, options: RunOptions
) -> Plan:
    """Plan the configurations of `cohort` with all its `sources`, and without controls."""
    return _SourcePlanner(methods, cohort, None, sources, options, MAIN_STUDY).plan()


class _SourcePlanner:
    """Planner for one training cohort, its sources, and at most one external test cohort."""

    def __init__(
        self,
        methods: Sequence[MethodSpec],
        cohort: Cohort,
        test_cohort: Cohort | None,
        sources: Sources,
        options: RunOptions,
        study: Study,
    ) -> None:
        self.methods, self.cohort, self.test_cohort = methods, cohort, test_cohort
        self.sources, self.options, self.study = sources, options, study
        if test_cohort and not study.label_fractions:  # the training cohort sets the default
            self.options = replace(options, labels=get_label_fraction(cohort, options))
        primary = [test_cohort, cohort] if test_cohort else [cohort]
        owners: list[TargetOwner] = [*primary[:-1], *sources.borrow, *sources.models]
        for owner in owners:
            _check_same_target(cohort, owner)
        self.cohorts = [*primary, *sources.borrow, *sources.pretrain_on]
        # Methods learn on the atlas of the training cohort, in the ROI order of the tested one.
        self.reference = cohort
        if test_cohort and match_cohort_atlases(cohort, test_cohort).is_same_atlas:
            self.reference = test_cohort
        parts = align_cohorts(self.cohorts, self.reference, sources.options.shared_ids)
        borrow_end = len(primary) + len(sources.borrow)
        self.primary, self.borrowed = parts[: len(primary)], parts[len(primary) : borrow_end]
        self.unlabelled = parts[borrow_end:]

    def plan(self, with_controls: bool = False) -> Plan:
        """Plan every method. `with_controls` adds the target-only and source-only baselines."""
        plan: Plan = {}
        is_linear = [isinstance(spec.method, BaseConnectivityMethod) for spec in self.methods]
        if not (self.borrowed or self.sources.models):
            plan = self._plan_concatenated([], self.unlabelled)
        else:
            if not all(is_linear):
                plan |= self._plan_pooled_borrowing(with_controls)
            if any(is_linear):
                plan |= self._plan_model_borrowing(with_controls)
        for note in dict.fromkeys(note for item in plan for note in item.notes):
            logger.info(note)
        return plan

    def _plan_pooled_borrowing(self, with_controls: bool) -> Plan:
        """Plan the methods that get the borrowed scans themselves, on the common atlas."""
        plan = _select_methods(self._plan_concatenated(self.borrowed, self.unlabelled), False)
        baselines: Plan = {}
        if with_controls and plan:
            # The baseline must use the same reduced form of the method.
            available_inputs = next(iter(plan)).cohort.scans.available_inputs
            baselines = _select_methods(self._plan_concatenated([], [], available_inputs), False)
        if self.sources.models:
            reason = "is not linear in connectivity, so it cannot borrow a stored model"
            return baselines | {
                replace(self._tag_borrowing(item), skip_reason=reason): position
                for item, position in plan.items()
            }
        plan = {self._tag_borrowing(item): position for item, position in plan.items()}
        if with_controls:
            plan |= {make_source_only_control(item): position for item, position in plan.items()}
        return baselines | plan

    def _plan_model_borrowing(self, with_controls: bool) -> Plan:
        """Plan the methods that are stacked with source models."""
        notes = [note for part in self.borrowed for note in part.notes]
        notes += self._describe_mappings(self.borrowed, "weights")
        models = []
        for borrowed in self.sources.models:
            atlas_map, model_notes = borrowed.match_cohorts(self.reference, self.cohorts[0])
            models.append((borrowed, atlas_map))
            notes += model_notes
        factory = SourceModelFactory(self.borrowed, models)
        sketches = Lazy(lambda: self._sketch_sources(self.borrowed, self.unlabelled))
        baselines = _select_methods(self._plan_concatenated([], self.unlabelled), True)
        plan = {
            replace(
                self._tag_borrowing(factory.add_borrowing(item)),
                notes=(*item.notes, *notes),
                source_sketches=sketches,
            ): position
            for item, position in baselines.items()
        }
        if not with_controls:
            return plan
        if self.unlabelled:
            baselines = _select_methods(self._plan_concatenated([], []), True)
        controls = {make_source_only_variant(item): position for item, position in plan.items()}
        return baselines | plan | controls

    def _plan_concatenated(
        self,
        borrowed: Sequence[AlignedCohort],
        unlabelled: Sequence[AlignedCohort],
        available_inputs: Set[str] | None = None,
    ) -> Plan:
        """Plan every method on the concatenated primary, `borrowed` and `unlabelled` cohorts."""
        auxiliary = [*borrowed, *unlabelled]
        combined, notes = self._concatenate(auxiliary)
        methods, encoder = self.methods, None
        if start_from := self.sources.options.start_from:
            encoder = StoredEncoder.load(start_from, methods)
            combined = encoder.prepare_cohort(combined, self.cohorts[0])
            methods, notes = [encoder.method_spec], notes + encoder.notes
        plan = plan_configurations(methods, [combined], self.options, self.study, available_inputs)
        plan = encoder.apply_to_plan(plan) if encoder else plan
        others = [part.cohort for part in (*self.primary[:-1], *auxiliary)]
        check_cohort_coding(plan, self.cohort, others)
        counts = SourceCounts(
            *(sum(len(part.cohort) for part in parts) for parts in (borrowed, unlabelled))
        )
        mapped = [part for part in auxiliary if not part.atlas_map.is_same_atlas]
        notes += tuple(self._describe_mappings(mapped, "scans"))
        sketches = Lazy(lambda: self._sketch_sources([], mapped)) if mapped else None

        def add_sources(configuration: Configuration) -> Configuration:
            skip_reason = configuration.skip_reason
            has_source = self.borrowed or self.sources.models
            if unlabelled and not (has_source or _has_pretraining(configuration)):
                skip_reason = skip_reason or "needs labels for all its training scans"
            pretrain_on = self._get_names(self.sources.pretrain_on) if unlabelled else ()
            configuration = replace(
                configuration,
                protocol=replace(configuration.protocol, source_counts=counts),
                variant=replace(configuration.variant, pretrain_on=pretrain_on),
                skip_reason=skip_reason,
                tested_subset=self.cohorts[0] if others else None,
                notes=notes,
                source_sketches=sketches,
            )
            return self._add_external_test(configuration) if self.test_cohort else configuration

        return {add_sources(configuration): position for configuration, position in plan.items()}

    def _concatenate(self, auxiliary: Sequence[AlignedCohort]) -> tuple[Cohort, tuple[str, ...]]:
        parts = [*self.primary, *auxiliary]
        if len(parts) == 1:
            return self.cohort, ()
        combined, notes = concatenate_cohorts(parts)
        # Methods distinguish cohorts by this index, which is 0 for the primary scans.
        indices = [0] * len(self.primary) + list(range(1, 1 + len(auxiliary)))
        source = np.repeat(indices, [len(part.cohort) for part in parts])
        return replace(combined, scans=replace(combined.scans, source=source)), notes

    def _add_external_test(self, configuration: Configuration) -> Configuration:
        test = self.primary[0]
        protocol = ExternalValidation(
            **vars(configuration.protocol), tested_scan_count=len(test.cohort)
        )
        (name,) = self._get_names([self.cohort])
        variant = replace(configuration.variant, trained_on=name)
        configuration = replace(configuration, protocol=protocol, variant=variant)
        if test.atlas_map.is_same_atlas:
            return configuration
        if not can_map_method(configuration.method):
            notes = self._describe_mappings([test], "scans")
            return replace(configuration, notes=(*configuration.notes, *notes))
        to_test = test.atlas_map.invert()
        note = describe_mapping(to_test, self.cohort.name, test.cohort.name, "weights")
        configuration = replace(configuration, notes=(*configuration.notes, note))
        return use_mapped_weights(configuration, test.cohort.scans, to_test)

    def _tag_borrowing(self, configuration: Configuration) -> Configuration:
        names = (
            *self._get_names(self.sources.borrow),
            *(item.name for item in self.sources.models),
        )
        return replace(configuration, variant=replace(configuration.variant, borrow=names))

    def _get_names(self, cohorts: Sequence[Cohort]) -> tuple[str, ...]:
        return tuple(get_unique_name(cohort, self.cohorts) for cohort in cohorts)

    def _describe_mappings(self, parts: Sequence[AlignedCohort], content: str) -> list[str]:
        return [
            describe_mapping(part.atlas_map, part.cohort.name, self.cohort.name, content)
            for part in parts
            if not part.atlas_map.is_same_atlas
        ]

    def _sketch_sources(
        self, borrowed: Sequence[AlignedCohort], concatenated: Sequence[AlignedCohort]
    ) -> tuple[TrainingSketch, ...]:
        """Sketch `borrowed`, the stored models' cohorts, and the mapped ones of `concatenated`."""
        parts = [*borrowed, *(part for part in concatenated if not part.atlas_map.is_same_atlas)]
        sketches = [
            TrainingSketch(sketch_cohort(part.cohort), part.cohort.atlas, part.cohort.scans.rois)
            for part in parts
        ]
        for model in (item.model for item in self.sources.models):
            sketches += [
                TrainingSketch(model.sketch, model.atlas, model.rois),
                *model.source_sketches,
            ]
        return tuple(sketches)


def _has_pretraining(configuration: Configuration) -> bool:
    """Return whether the method pre-trains with these settings, apart from any correction."""
    return configuration.method_spec.method.copy(**configuration.method.settings).has_pretraining


def _select_methods(plan: Plan, is_linear: bool) -> Plan:
    """Keep the methods that are linear in connectivity, or the others."""
    return {
        configuration: position
        for configuration, position in plan.items()
        if isinstance(configuration.method, BaseConnectivityMethod) == is_linear
    }


def _check_same_target(cohort: Cohort, source: TargetOwner) -> None:
    if mismatch := describe_target_mismatch(cohort, source):
        raise BenchError(
            f"{mismatch}. {format_option('pretrain_on')} uses a cohort without its labels."
        )
