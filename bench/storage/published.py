"""Per-fold reference scores that ship with the package. They contain no subject-level data.

::

    results/scores/rows.json       one line per configuration: its key and metadata
    results/scores/folds-*.csv     one line per fit
"""

import csv
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec

from bench.storage.records import (
    CohortSummary,
    ConfigurationMetadata,
    PublishedFit,
    StoredFit,
    StoredTarget,
    get_identity,
)

METADATA_FILENAME = "rows.json"
SUBJECT_LEVEL_FIELDS = (
    "probabilities",
    "labels",
    "subjects",
    "sessions",
    "scans",
    "per_scan",
    "sites",
)


@dataclass(frozen=True)
class PublishedResults:
    """Packaged scores of one configuration. They are valid while the configuration has `key`."""

    key: str
    metadata: ConfigurationMetadata
    fits: list[PublishedFit]

    @property
    def is_baseline(self) -> bool:
        """Whether the method has default or tuned settings, and is not a study's variant."""
        variant = self.metadata.variant
        return not variant.format_tags(exclude={"search"})


@cache
def load_published_results() -> list[PublishedResults]:
    """Load the packaged scores of every configuration."""
    directory = files("bench.results") / "scores"
    rows_by_identity = defaultdict(list)
    for file in directory.iterdir():
        if file.name.startswith("folds-"):
            _comment, *lines = file.read_text("utf-8").splitlines()
            for row in csv.DictReader(lines):
                conditions = (row["dataset"], row["protocol"], float(row["labels"]))
                rows_by_identity[(*conditions, row["method"], row["variant"])].append(row)
    document = msgspec.json.decode((directory / METADATA_FILENAME).read_bytes())
    results = []
    for key, fields in document["rows"].items():
        cohort = document["cohorts"][fields["cohort"]]
        metadata = msgspec.convert(fields | {"cohort": cohort}, ConfigurationMetadata)
        rows = rows_by_identity[get_identity(metadata)]
        fits = [_parse_fit(row, metadata.cohort.target) for row in rows]
        results.append(PublishedResults(key, metadata, fits))
    return results


def serialize_metadata(metadata_by_key: dict[str, ConfigurationMetadata]) -> str:
    """Return the content of rows.json, without timestamps or the IDs of excluded subjects."""
    cohorts: dict[str, CohortSummary] = {}
    configurations = {}
    for key, metadata in sorted(metadata_by_key.items()):
        cohorts[metadata.cohort.name] = replace(metadata.cohort, excluded=[], exclusion_counts={})
        stripped = replace(metadata, requested_at=0, experiment="", subject_table="")
        configurations[key] = msgspec.to_builtins(stripped) | {"cohort": metadata.cohort.name}
    return (
        f'{{"cohorts": {_format_entries(cohorts)},\n"rows": {_format_entries(configurations)}}}\n'
    )


def drop_predictions(
    fit: StoredFit, scores: dict[str, float], learning_flags: tuple[str, ...] = ()
) -> PublishedFit:
    """Return a copy of `fit` with `scores` and `learning_flags`, and no subject-level fields."""
    fields: dict[str, Any] = vars(fit) | {name: [] for name in SUBJECT_LEVEL_FIELDS}
    fields["site_names"] = fit.site_names if len(fit.site_names) == 1 else []
    return PublishedFit(
        **fields, published_scores=scores, tested=fit.test_size, learning_flags=learning_flags
    )


def _format_entries(entries: dict[str, Any]) -> str:
    """Format `entries` as a JSON object with one entry per line."""
    lines = (msgspec.json.encode({name: entry}).decode()[1:-1] for name, entry in entries.items())
    return "{\n" + ",\n".join(lines) + "\n}"


def _parse_fit(row: dict[str, str], target: StoredTarget) -> PublishedFit:
    return PublishedFit(
        seed=int(row["seed"]),
        fold=int(row["fold"]),
        test_fold=row["test_fold"],
        training_size=int(row["training_size"]),
        tested=int(row["test_size"]),
        site_names=[row["site"]] if row["site"] else [],
        threshold=float(row["threshold"] or "nan"),
        published_scores={
            name: float(row.get(name) or "nan") for name in target.scoring.all_metrics
        },
        training_score=float(score) if (score := row.get("training_score")) else None,
        learning_flags=tuple(row.get("learning_flags", "").split()),
        target=target,
        fit_seconds=float(row["seconds"]),
        device=row["device"],
        versions={"fenet-bench": row["version"]},
        split="",
        labelled_size=0,
        subjects=[],
        labels=[],
        sites=[],
    )
