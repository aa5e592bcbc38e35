"""Planning of the transfer study: train on one cohort, and test on a disjoint one."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from bench.core.errors import BenchError
from bench.core.options import format_option, get_changed_options
from bench.datasets.cohort import Cohort
from bench.evaluation.protocols.transfer import ExternalPretraining, ExternalValidation
from bench.methods.registry import MethodSpec
from bench.planning.coding import check_cohort_coding
from bench.planning.joining import describe_target_mismatch, get_unique_name, join_cohorts
from bench.planning.options import RunOptions, SourceOptions
from bench.planning.plan import Plan, plan_configurations

logger = logging.getLogger(__name__)


def plan_transfer(
    methods: Sequence[MethodSpec],
    cohorts: Sequence[Cohort],
    options: RunOptions,
    sources: SourceOptions,
) -> Plan:
    """Plan each cohort as the source for each other. A single cohort is split by site into two."""
    if options.protocol != "cv":
        raise BenchError(
            f"The transfer study defines its own splits. Omit {format_option('protocol')}."
        )
    if get_changed_options(sources).keys() - {"same_diagnosis", "shared_ids"}:
        raise BenchError(
            f"The transfer study takes all its cohorts from {format_option('dataset')}."
        )
    if len(cohorts) == 1:
        if sources.shared_ids:
            raise BenchError(f"{format_option('shared_ids')} requires at least two cohorts.")
        cohorts, sources = (
            split_by_sites(cohorts[0]),
            SourceOptions(same_diagnosis=True, shared_ids="same"),
        )
    plan = plan_configurations(methods, cohorts, options)  # the baseline without transfer
    for source, test_cohort in permutations(cohorts, 2):
        is_target_known = test_cohort.target.column or (source.diagnosis and test_cohort.diagnosis)
        has_same_target = is_target_known and not describe_target_mismatch(source, test_cohort)
        source_name = get_unique_name(source, cohorts)
        combined, notes = join_cohorts(test_cohort, [source], sources.shared_ids)
        configurations = plan_configurations(methods, [combined], options)
        check_cohort_coding(configurations, test_cohort, [source])
        for configuration, position in configurations.items():
            configuration = replace(configuration, tested_subset=test_cohort, notes=notes)
            if configuration.method.has_pretraining:
                protocol = ExternalPretraining(
                    **vars(configuration.protocol), tested_scan_count=len(test_cohort)
                )
                variant = replace(configuration.variant, pretrained_on=source_name)
                plan[replace(configuration, protocol=protocol, variant=variant)] = position
            if sources.same_diagnosis or has_same_target:
                protocol = ExternalValidation(
                    **vars(configuration.protocol), tested_scan_count=len(test_cohort)
                )
                variant = replace(configuration.variant, trained_on=source_name)
                plan[replace(configuration, protocol=protocol, variant=variant)] = position
    return plan


def split_by_sites(cohort: Cohort) -> list[Cohort]:
    """Split `cohort` into two groups of sites, greedily balanced by size."""
    sizes = Counter(cohort.scans.site.tolist())
    if len(sizes) < 2 or "" in sizes:
        raise BenchError(
            "Transfer needs two cohorts, or one with a site for every scan and two sites."
        )
    groups: tuple[list[str], list[str]] = [], []
    for site in sorted(sizes, key=lambda site: (-sizes[site], site)):
        min(groups, key=lambda group: sum(sizes[name] for name in group)).append(site)
    parts = []
    for letter, sites in zip("AB", groups, strict=True):
        part = cohort[np.flatnonzero(np.isin(cohort.scans.site, sites))]
        # The name identifies the subset, so it keeps the `part` hash of the whole cohort.
        name, key_name = (f"{stem}[sites-{letter}]" for stem in (cohort.name, cohort.key_name))
        parts.append(replace(part, name=name, default_name=key_name, part=cohort.part))
        logger.info(f"{parts[-1].name}: {', '.join(sorted(sites))}")
    return parts
