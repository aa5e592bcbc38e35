"""Cache keys of configurations: hashes of every input that affects their predictions.

All key parts are defined here, and their strings must never change. A new part must be omitted
wherever it changes no prediction, or it would invalidate every stored fit. The tests pin the keys
of each release.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import xxhash

from bench.core.arrays import Array
from bench.core.hashing import compute_hash
from bench.datasets.cohort import Cohort
from bench.datasets.preparation.nuisance import read_nuisance_columns
from bench.datasets.targets import DEFAULT_THRESHOLD
from bench.evaluation.configuration import Configuration
from bench.evaluation.protocols.base import Protocol, make_inner_splits
from bench.evaluation.protocols.fixed import FixedSplit, read_partitions
from bench.evaluation.protocols.transfer import ExternalPretraining
from bench.evaluation.variants import Search
from bench.methods.confounds.steps import has_imputed_edges
from bench.methods.probe.base import BaseProbeMethod
from bench.methods.probe.shrinkage import needs_shrinkage
from bench.storage.paths import make_safe_filename


@lru_cache(maxsize=4096)
def compute_configuration_key(configuration: Configuration) -> str:
    """Return the name of the directory that stores the fits of `configuration`."""
    return _compute_key(configuration, configuration.variant.search)


def compute_search_key(configuration: Configuration, search: Search) -> str:
    """Return the name of the directory that stores the journals of `search`.

    The trial count is omitted, so that a run with more trials resumes the same search.
    """
    return _compute_key(configuration, replace(search, trials=None))


def _compute_key(configuration: Configuration, search: Search | None) -> str:
    method = configuration.method
    names = [
        configuration.tested_cohort.key_name,
        configuration.protocol.name,
        configuration.method_spec.name,
    ]
    # A setting added after the first release is omitted while it has its legacy default.
    tags = configuration.variant.format_tags(
        exclude={"search", *(method.settings.keys() - method.keyed_settings)}
    )
    key = compute_hash(
        [*names, configuration.tested_cohort.origin, configuration.method_spec.origin, tags],
        [configuration.cohort.fingerprint, _get_protocol_parts(configuration.protocol)],
        [method.version, configuration.method_spec.code_hash, method.keyed_settings, method.effort],
        search and {"kind": search.kind, "space": search.space, "trials": search.trials},
        *_get_conditional_parts(configuration),
    )
    return make_safe_filename(*names, key)


def _get_conditional_parts(configuration: Configuration) -> list[str]:
    """Return the key parts that apply only to some configurations."""
    parts = []
    if isinstance(configuration.protocol, FixedSplit):
        partitions = read_partitions(
            configuration.cohort, configuration.protocol.count_primary_scans(configuration.cohort)
        )
        parts.append(compute_hash(partitions.tolist()))
    if configuration.variant.confounds:
        parts.append(
            f"confounds {hash_columns(configuration.cohort, configuration.variant.confounds)}"
        )
        if has_imputed_edges(configuration.method, configuration.cohort.scans):
            parts.append("uncovered edges at the mean")
    if configuration.uses_whole_scans:
        parts.append(f"whole scans {hash_whole_series(configuration.cohort)}")
    if configuration.tested_cohort.count_people() < len(configuration.tested_cohort):
        parts.append("scored by person")
    if _uses_subject_weights(configuration):
        parts.append("equal weight for each person")
    if (tr_hash := hash_corrected_trs(configuration.cohort)) and _may_read_tr(configuration):
        parts.append(f"tr {tr_hash}")
    if configuration.protocol.transductive and configuration.method.transductive_version:
        parts.append(f"transductive {configuration.method.transductive_version}")
    if configuration.variant.search and configuration.variant.search.kind == "halving":
        parts.append("promoted by whole rungs")
    if not configuration.skip_reason and any(
        configuration.compute_threshold(split) != DEFAULT_THRESHOLD
        for split in configuration.get_splits(0)
    ):
        parts.append("threshold at the patients' share")
    if _uses_shrinkage(configuration):
        parts.append("shrunk probabilities")
    method, protocol = configuration.method, configuration.protocol
    if isinstance(method, BaseProbeMethod):
        if method.borrowing:
            parts.append(f"source models {method.borrowing.content_hash}")
        if protocol.source_counts.borrowed and not protocol.source_only:
            parts.append("stacked with source models")
    return parts


def _get_protocol_parts(protocol: Protocol) -> dict[str, float]:
    parts = {
        "labels": protocol.label_fraction,
        "folds": protocol.fold_count,
        "shuffled": protocol.shuffled,
    }
    counts = {
        "borrowed": protocol.source_counts.borrowed,
        "unlabelled": protocol.source_counts.unlabelled,
    }
    parts |= {name: count for name, count in counts.items() if count}
    if isinstance(protocol, ExternalPretraining):
        parts["target"] = protocol.tested_scan_count
    return parts


def hash_source_cohort(cohort: Cohort, confounds: Sequence[str]) -> str:
    """Hash all data of `cohort` that a source model with these `confounds` may depend on."""
    return compute_hash(
        cohort.fingerprint,
        hash_whole_series(cohort),
        hash_corrected_trs(cohort),
        hash_columns(cohort, confounds),
    )


def hash_columns(cohort: Cohort, names: Sequence[str]) -> str:
    """Hash the values of the columns `names`."""
    columns = read_nuisance_columns(cohort, names)
    return compute_hash([(name, columns[name].tolist()) for name in sorted(columns)])


@lru_cache(maxsize=4)
def hash_whole_series(cohort: Cohort) -> str:
    """Hash the untruncated series. `Cohort.fingerprint` covers only the common length."""
    series = map(np.ascontiguousarray, cohort.scans.series)
    return compute_hash([xxhash.xxh3_128_hexdigest(scan.data) for scan in series])


def hash_corrected_trs(cohort: Cohort) -> str:
    """Hash the TRs that were corrected, or return "" if none was.

    `Cohort.fingerprint` covers the former TRs, so that a correction invalidates only the fits of
    methods that read the TR.
    """
    is_corrected = [scan.former_tr is not None for scan in cohort.details]
    return compute_hash(cohort.scans.tr[is_corrected].tolist()) if any(is_corrected) else ""


def _uses_subject_weights(configuration: Configuration) -> bool:
    cohort = configuration.cohort
    subject_ids = cohort.people[cohort.target.is_known(cohort.labels)]
    scan_counts = set(Counter(subject_ids.tolist()).values())
    # A search scores each subject once, which matters even if the scan counts are equal.
    return len(scan_counts) > 1 or bool(configuration.variant.search and scan_counts - {1})


def _uses_shrinkage(configuration: Configuration) -> bool:
    if configuration.skip_reason or not isinstance(configuration.method, BaseProbeMethod):
        return False
    target, splits = configuration.cohort.target, configuration.get_splits(0)
    if configuration.variant.search and target.outputs > 2:  # a binary inner AUC is unaffected
        splits = splits + [
            inner for split in splits for inner in make_inner_splits(configuration.cohort, split)
        ]

    def count_subjects(indices: Array) -> int:
        return len(set(configuration.cohort.people[indices].tolist()))

    return any(
        needs_shrinkage(target, count_subjects(split.labelled), count_subjects(split.validation))
        for split in splits
    )


def _may_read_tr(configuration: Configuration) -> bool:
    if not configuration.method.built_in:  # a user-defined method need not declare it
        return True
    space = configuration.variant.search.space if configuration.variant.search else {}
    candidates = [
        configuration.method.copy(**{name: value}) for name in space for value in space[name]
    ]
    return any("tr" in method.needs for method in [configuration.method, *candidates])
