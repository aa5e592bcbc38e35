"""Conversion of a configuration to the metadata record that is stored with its fits."""

import time
from collections import Counter
from functools import lru_cache

import numpy as np

from bench.datasets.cohort import Cohort
from bench.datasets.exclusions import count_reasons
from bench.datasets.loading import get_citation
from bench.datasets.preparation.nuisance import find_uncorrected_scans
from bench.datasets.targets import DEFAULT_TARGET
from bench.datasets.validation.confounds import collect_confound_warnings
from bench.evaluation.configuration import Configuration
from bench.execution.demographics import (
    compute_demographics,
    format_composition,
    make_subject_table,
)
from bench.methods.probe.base import BaseProbeMethod
from bench.methods.probe.tangent import TangentSpaceMixin
from bench.storage.records import (
    CohortSummary,
    ConfigurationMetadata,
    MethodSummary,
    StoredTarget,
    StudyPosition,
)


def make_metadata(
    configuration: Configuration, position: StudyPosition, experiment_toml: str = ""
) -> ConfigurationMetadata:
    """Build the metadata record of `configuration`.

    Parameters
    ----------
    configuration : Configuration
        The planned configuration.
    position : StudyPosition
        The position of `configuration` in its study.
    experiment_toml : str
        The experiment file that reproduces the run.
    """
    method, method_spec = configuration.method, configuration.method_spec
    return ConfigurationMetadata(
        cohort=_summarize_cohort(configuration.tested_cohort),
        method=MethodSummary(
            name=method_spec.name,
            origin=method_spec.origin,
            title=method_spec.title,
            family=method_spec.family,
            position=method_spec.position,
            citation=method.citation,
            settings=method.settings,
            readout=getattr(method, "readout", None)
            if isinstance(method, TangentSpaceMixin)
            else None,
            uses_covariates="covariates" in method.needs,
            uses_probe=isinstance(method, BaseProbeMethod),
        ),
        protocol=configuration.protocol.name,
        label_share=configuration.protocol.label_fraction,
        variant=configuration.variant,
        skipped=configuration.skip_reason,
        seeds=configuration.seed_count,
        expected_fits=sum(1 for _ in configuration.iter_splits()),
        place=position,
        requested_at=time.time(),
        points_read=_count_timepoints_read(configuration),
        notes=[*configuration.notes, *_describe_uncorrected_scans(configuration)],
        permutations=configuration.permutation_count,
        experiment=experiment_toml,
        subject_table=make_subject_table(configuration.tested_cohort).key,
    )


def _describe_uncorrected_scans(configuration: Configuration) -> list[str]:
    """Report the first seed's test scans that `adjust` or `harmonise` leaves unchanged."""
    variant, scans = configuration.variant, configuration.cohort.scans
    if configuration.skip_reason or not variant.confounds:
        return []
    counts, splits = Counter[str](), configuration.get_splits(0)
    for split in splits:
        training = np.append(split.labelled, split.borrowed)
        if not configuration.protocol.transductive and np.isin(training, split.pretrain).all():
            training = split.pretrain
        masks = find_uncorrected_scans(
            scans[training], scans[split.test], variant.adjust, variant.harmonise
        )
        counts.update({column: int(mask.sum()) for column, mask in masks.items()})
    test_count = sum(len(split.test) for split in splits)
    scope = " in the source-only rows" if variant.source_only else ""
    return [
        f"{configuration.tested_cohort.name}: {count} of {test_count} test scans were not "
        f"corrected for {column}{scope}, since their value is missing, or too rare among the "
        "training scans."
        for column, count in counts.items()
        if count
    ]


def _count_timepoints_read(configuration: Configuration) -> int | None:
    """Count the time points per scan that the method reads. None stands for whole scans."""
    if configuration.method.reads == "nothing":
        return 0
    return None if configuration.uses_whole_scans else configuration.cohort.scans.points


@lru_cache(maxsize=8)
def _summarize_cohort(cohort: Cohort) -> CohortSummary:
    subject_ids, is_labelled = cohort.people, cohort.target.is_known(cohort.labels)
    is_patient = (cohort.labels == 1) & (cohort.target.type_name == DEFAULT_TARGET.type_name)
    is_per_session = cohort.has_changing_target
    site_counts = {}
    for site in np.unique(cohort.scans.site[is_labelled]).tolist():
        is_at_site = is_labelled & (cohort.scans.site == site)
        site_counts[site] = (
            len(set(subject_ids[is_at_site])),
            len(set(subject_ids[is_at_site & is_patient])),
        )
    return CohortSummary(
        name=cohort.name,
        origin=cohort.origin,
        part=cohort.part,
        fingerprint=cohort.fingerprint,
        citation=get_citation(cohort),
        people=len(set(subject_ids[is_labelled])),
        unlabelled=len(set(subject_ids) - set(subject_ids[is_labelled])),
        patients=len(set(subject_ids[is_patient])),
        sessions=len(set(cohort.observations[is_labelled])) if is_per_session else 0,
        patient_sessions=len(set(cohort.observations[is_patient])) if is_per_session else 0,
        target=StoredTarget.from_target(cohort.target),
        composition=format_composition(cohort),
        scans=int(is_labelled.sum()),
        rois=cohort.scans.rois,
        points=cohort.scans.points,
        longest=int(cohort.scans.lengths.max()) if cohort.scans.has_series else 0,
        cut_reason="" if cohort.built_in else cohort.cut_reason,  # a built-in name implies it
        sites=site_counts,
        excluded=list(cohort.excluded),
        exclusion_counts=count_reasons(exclusion for _, exclusion in cohort.exclusions),
        warnings=collect_confound_warnings(cohort),
        demographics=compute_demographics(cohort),
    )
