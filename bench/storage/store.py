"""Loading of the configurations and fits in a results directory."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from bench.core.errors import BenchError, format_truncated_list
from bench.core.options import format_option
from bench.core.warnings import emit_warning
from bench.evaluation.metrics.base import Scoring
from bench.evaluation.studies.base import MAIN_STUDY
from bench.evaluation.studies.registry import STUDIES, get_study
from bench.storage import documents, paths
from bench.storage.records import (
    ConfigurationIdentity,
    ConfigurationMetadata,
    NullScores,
    StoredFit,
    get_identity,
)
from bench.storage.scores import ConfigurationScores
from bench.storage.selection import SelectionOptions
from bench.storage.subjects import SubjectTable, infer_subject_table

logger = logging.getLogger(__name__)

PUBLISHED_REMARK = "published"  # variant tag of the results that ship with the package
HASH_LABEL_LENGTH = 8  # characters of a hash in a cohort's name
MetadataByPath = dict[Path, ConfigurationMetadata]


class RowKey(NamedTuple):
    """Fields that identify a row of a table, across its cohorts."""

    method: str
    variant: str


@dataclass(eq=False)
class ConfigurationResults:
    """Metadata, successful fits and failed fits of one configuration."""

    metadata: ConfigurationMetadata
    fits: list[StoredFit]
    failures: list[StoredFit]
    null_scores: list[NullScores] = field(default_factory=list)  # one per fold of the first seed
    subject_table: SubjectTable | None = None

    @cached_property
    def identity(self) -> ConfigurationIdentity:
        """The fields that distinguish this configuration from others."""
        return get_identity(self.metadata)

    @property
    def row_key(self) -> RowKey:
        """The method and variant, which are equal for the same configuration on another cohort."""
        return RowKey(self.identity.method, self.identity.variant)

    @cached_property
    def scoring(self) -> Scoring:
        """The metrics that apply to the cohort's target."""
        return self.metadata.cohort.target.scoring

    @property
    def expected_fits(self) -> int:
        """The expected fit count, including the seeds of an earlier, longer run."""
        return max(self.metadata.expected_fits, len(self.fits) + len(self.failures))

    @property
    def fold_count(self) -> int:
        """The fold count per seed. Format 1 may lack `seeds`; the stored folds are then counted."""
        if self.metadata.seeds:
            return self.metadata.expected_fits // self.metadata.seeds
        return len({fit.fold for fit in (*self.fits, *self.failures)})

    @cached_property
    def subjects(self) -> SubjectTable:
        """`subject_table` if it was stored, or else a table inferred from `fits`."""
        return self.subject_table or infer_subject_table(self.fits)

    @cached_property
    def scores(self) -> ConfigurationScores:
        """The per-fit scores, by metric name."""
        return ConfigurationScores(self.fits, self.scoring, self.subjects)


def list_stored_studies(results_directory: Path) -> list[str]:
    """Return the names of the studies that have results in `results_directory`."""
    names = (MAIN_STUDY.name, *STUDIES)
    return [name for name in names if paths.list_metadata_paths(results_directory, name)]


def read_results(
    results_directory: Path,
    study: str | None = MAIN_STUDY.name,
    selection: SelectionOptions | None = None,
) -> list[ConfigurationResults]:
    """Read the selected configurations of a results directory.

    Parameters
    ----------
    results_directory : Path
        Directory of stored fits.
    study : str or None
        Name of the study to read. None reads all studies.
    selection : SelectionOptions, optional
        Filters on the configurations. By default all that are not superseded are read.

    Returns
    -------
    list of ConfigurationResults
        Sorted by cohort name, then by the methods' table order.
    """
    selection = selection or SelectionOptions()
    study = study and get_study(study).name
    metadata_by_path = _load_metadata(results_directory, study)
    metadata_by_path = disambiguate_names(
        _filter_superseded(metadata_by_path, selection.superseded)
    )
    all_metadata = list(metadata_by_path.values())
    selected = {
        path: metadata for path, metadata in metadata_by_path.items() if selection.matches(metadata)
    }
    published = _match_published(metadata_by_path, selection) if selection.with_published else []
    if not selected and not published:
        available = {f"{metadata.cohort.name} ({metadata.protocol})" for metadata in all_metadata}
        raise BenchError(
            f"No results in {results_directory} match the selection. Available: "
            f"{format_truncated_list(sorted(available), 10) or 'none'}."
        )
    selection.warn_unmatched_names([*all_metadata, *(results.metadata for results in published)])
    # A study may share a configuration with a longer run, whose extra seeds would make that
    # configuration incomparable with the study's others.
    requested_seeds_only = study not in (None, MAIN_STUDY.name)
    stored = [
        read_configuration_results(path.parent, metadata, requested_seeds_only)
        for path, metadata in selected.items()
    ]
    attach_subject_tables(stored, results_directory, all_metadata)
    return sorted(stored + published, key=_make_sort_key)


def attach_subject_tables(
    all_results: Iterable[ConfigurationResults],
    results_directory: Path,
    all_metadata: Iterable[ConfigurationMetadata],
) -> None:
    """Set each `subject_table` to the one that any of `all_metadata` references for its cohort."""

    def get_cohort_key(metadata: ConfigurationMetadata) -> tuple[str, str]:
        return metadata.cohort.name, metadata.cohort.fingerprint

    @cache
    def load_table(key: str) -> SubjectTable | None:
        return _try_load_record(paths.get_subject_table_path(results_directory, key), SubjectTable)

    table_keys = {
        get_cohort_key(metadata): metadata.subject_table
        for metadata in all_metadata
        if metadata.subject_table
    }
    for results in all_results:
        metadata = results.metadata
        if key := metadata.subject_table or table_keys.get(get_cohort_key(metadata)):
            results.subject_table = load_table(key)


def read_configuration_results(
    directory: Path, metadata: ConfigurationMetadata, requested_seeds_only: bool
) -> ConfigurationResults:
    """Read the fits in a configuration's `directory`.

    If `requested_seeds_only`, only the first `metadata.seeds` seeds are read.
    """
    fits = [
        fit
        for path in paths.list_fit_paths(directory)
        if (fit := _try_load_record(path, StoredFit))
        and path == paths.get_fit_path(directory, fit.seed, fit.fold)  # not a renamed copy
        and (fit.seed < metadata.seeds or not requested_seeds_only)
    ]
    # Labels are stored as class indices, so a fit stays valid when its classes are renamed.
    target = metadata.cohort.target
    fits = [fit if fit.target == target else replace(fit, target=target) for fit in fits]
    fits.sort(key=lambda fit: (fit.seed, fit.fold))
    successes, failures = [fit for fit in fits if not fit.error], [fit for fit in fits if fit.error]
    null_scores = _load_null_scores(directory, metadata, successes)
    return ConfigurationResults(metadata, successes, failures, null_scores)


def disambiguate_names(metadata_by_path: MetadataByPath) -> MetadataByPath:
    """Return a copy in which distinct cohorts or methods of one name have qualified names."""
    cohort_sources, method_origins = defaultdict(set), defaultdict(set)
    for metadata in metadata_by_path.values():
        cohort_sources[metadata.cohort.name].add((metadata.cohort.origin, metadata.cohort.part))
        method_origins[metadata.method.name].add(metadata.method.origin)
    renamed = {}
    for path, metadata in metadata_by_path.items():
        cohort, method = metadata.cohort, metadata.method
        if len(cohort_sources[cohort.name]) > 1:
            name = _qualify_name(
                cohort.name, cohort.origin, cohort.part, cohort_sources[cohort.name]
            )
            metadata = replace(metadata, cohort=replace(cohort, name=name))
        if len(method_origins[method.name]) > 1 and method.origin:
            metadata = _add_remark(metadata, f"({method.origin})")
        renamed[path] = metadata
    return renamed


def _load_metadata(results_directory: Path, study: str | None) -> MetadataByPath:
    """Load the metadata of every configuration of `study`, or of all studies if it is None."""
    stored_studies = list_stored_studies(results_directory)
    if not stored_studies:
        raise BenchError(
            f"There are no results in {results_directory}. Create them with `bench run`."
        )
    if study and study not in stored_studies:
        choices = " or ".join(format_option("study", name) for name in stored_studies)
        raise BenchError(f"{results_directory} has no results of the study {study}. Use {choices}.")
    return {
        path: metadata
        for name in ([study] if study else stored_studies)
        for path in paths.list_metadata_paths(results_directory, name)
        if (metadata := _try_load_record(path, ConfigurationMetadata))
    }


def _make_sort_key(results: ConfigurationResults) -> tuple[str, int, ConfigurationIdentity]:
    return results.identity.dataset, results.metadata.method.position, results.identity


def _load_null_scores(
    directory: Path, metadata: ConfigurationMetadata, fits: list[StoredFit]
) -> list[NullScores]:
    """Load the permutation scores of the first seed's folds, or [] if any fold lacks them."""
    folds = []
    for fit in fits:
        path = paths.get_null_scores_path(directory, fit.fold)
        if fit.seed == 0 and path.exists():
            null_scores = _try_load_record(path, NullScores)
            if null_scores and null_scores.split == fit.split:
                folds.append(null_scores.rename_metrics(metadata.cohort.target.scoring.metrics))
    return folds if folds and len(folds) * metadata.seeds == metadata.expected_fits else []


def _match_published(
    metadata_by_path: MetadataByPath, selection: SelectionOptions
) -> list[ConfigurationResults]:
    """Return the selected packaged results that are comparable with a stored configuration.

    Comparable results have the same cohort fingerprint, protocol and label fraction, and share a
    test fold.
    """
    from bench.storage.published import load_published_results

    def get_conditions(metadata: ConfigurationMetadata) -> tuple[str, str, float]:
        return metadata.cohort.fingerprint, metadata.protocol, metadata.label_share

    available = {get_conditions(published.metadata) for published in load_published_results()}
    cohorts = {}
    test_folds: defaultdict[object, set[str]] = defaultdict(set)
    for path, metadata in metadata_by_path.items():
        if (conditions := get_conditions(metadata)) in available:
            cohorts[conditions] = metadata.cohort
            stored = read_configuration_results(path.parent, metadata, requested_seeds_only=False)
            test_folds[conditions] |= {fit.test_fold for fit in stored.fits}
    matches = []
    for published in load_published_results():
        conditions = get_conditions(published.metadata)
        stored_folds = test_folds[conditions]
        if published.is_baseline and any(fit.test_fold in stored_folds for fit in published.fits):
            metadata = replace(published.metadata, cohort=cohorts[conditions])
            if selection.matches(metadata):
                metadata = _add_remark(metadata, PUBLISHED_REMARK)
                matches.append(ConfigurationResults(metadata, list(published.fits), []))
    if not matches:
        emit_warning(
            f"{format_option('with_published')} adds nothing: no packaged result has the same "
            "cohort, protocol, label fraction and folds as the selected results."
        )
    return matches


def _qualify_name(name: str, origin: str, part: str, sources: Iterable[tuple[str, str]]) -> str:
    """Append to a cohort's `name` what distinguishes it among the (origin, part) `sources`."""
    origins = [source_origin for source_origin, _ in sources]
    qualifiers = []
    if origin and len(set(origins)) > 1:
        qualifiers.append(_shorten_origins(set(origins))[origin])
    if part and origins.count(origin) > 1:
        qualifiers.append(f"part {part[:HASH_LABEL_LENGTH]}")
    return f"{name} ({', '.join(qualifiers)})" if qualifiers else name


def _shorten_origins(origins: set[str]) -> dict[str, str]:
    """Map each origin to the fewest path components that distinguish it from the others.

    Components with which all paths end are omitted, so /data/aal/scans.tsv and
    /data/cc200/scans.tsv become aal and cc200. The hash of in-memory data is truncated.
    """
    paths = {origin: Path(origin) for origin in origins if origin}
    components = {
        origin: path.parts if len(path.parts) > 1 else (origin[:HASH_LABEL_LENGTH],)
        for origin, path in paths.items()
    }
    while min(map(len, components.values())) > 1 and len(
        {parts[-1] for parts in components.values()}
    ) == 1 < len(paths):
        components = {origin: parts[:-1] for origin, parts in components.items()}
    for length in range(1, max(map(len, components.values())) + 1):
        labels = {origin: str(Path(*parts[-length:])) for origin, parts in components.items()}
        if len(set(labels.values())) == len(labels):
            return labels
    return {origin: origin for origin in paths}


def _filter_superseded(metadata_by_path: MetadataByPath, keep_superseded: bool) -> MetadataByPath:
    """Keep the most recently requested version of each cohort and method.

    If `keep_superseded`, earlier versions are kept too, with a remark.
    """
    latest_by_directory: dict[Path, Path] = {}  # several studies may share one configuration
    for path in sorted(metadata_by_path, key=lambda path: -metadata_by_path[path].requested_at):
        latest_by_directory.setdefault(path.parent, path)
    latest_fingerprints: dict[object, str] = {}
    latest_paths: dict[object, Path] = {}
    retained = {}
    for path in latest_by_directory.values():
        metadata = metadata_by_path[path]
        cohort_key = (metadata.cohort.name, metadata.cohort.origin, metadata.cohort.part)
        configuration_key = (cohort_key, metadata.method.origin, get_identity(metadata))
        fingerprint = latest_fingerprints.setdefault(cohort_key, metadata.cohort.fingerprint)
        is_latest_cohort = fingerprint == metadata.cohort.fingerprint
        if is_latest_cohort and latest_paths.setdefault(configuration_key, path) == path:
            retained[path] = metadata
        elif keep_superseded:
            retained[path] = _add_remark(metadata, f"superseded={path.parent.name[-8:]}")
    if omitted_count := len(latest_by_directory) - len(retained):
        logger.info(
            f"Omitted configurations from an earlier version of a cohort or method: "
            f"{omitted_count}. {format_option('superseded', True)} includes them."
        )
    return retained


def _add_remark(metadata: ConfigurationMetadata, remark: str) -> ConfigurationMetadata:
    variant = replace(metadata.variant, remarks=(*metadata.variant.remarks, remark))
    return replace(metadata, variant=variant)


def _try_load_record[Record](path: Path, record_type: type[Record]) -> Record | None:
    """Load a record, or log the error and return None if the file is corrupt."""
    try:
        return documents.load_record(path, record_type)
    except documents.CorruptRecordError as error:
        logger.info(f"{error} It is skipped; repeat its `bench run` to recreate it.")
        return None
