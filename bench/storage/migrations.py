"""Migrations between storage formats. Files are migrated on reading, and never rewritten.

Format 2 added the decision threshold to fits and models, with format 1's 0.5 as its default, and
nested the configuration metadata. Format 3 counts exclusions by reason; its other new fields have
defaults.
"""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from bench.storage.records import ConfigurationMetadata

FORMAT_VERSION = 3
Document = dict[str, Any]


def migrate_document(document: Document, record_type: type, source_version: int) -> Document:
    """Convert a serialized `record_type` from format `source_version` to the current format."""
    for version in range(source_version, FORMAT_VERSION):
        if migration := MIGRATIONS.get((record_type, version)):
            document = migration(document)
    return document


def _migrate_metadata_v1(document: Document) -> Document:
    counts, study = document["cohort"], document["study"]
    cohort = counts | {
        "name": document["dataset"],
        "origin": document["dataset_origin"],
        "fingerprint": document["fingerprint"],
        "people": counts["subjects"],  # format 1 counted only scans
        "scans": counts["subjects"],
    }
    unchanged_fields = ("title", "family", "position", "citation", "settings", "readout")
    method = {name: document[name] for name in unchanged_fields} | {
        "name": document["method"],
        "origin": document["method_origin"],
        "uses_covariates": document["covariates"],
    }
    return {
        "cohort": cohort,
        "method": method,
        "protocol": document["protocol"],
        "label_share": document["labels"],
        "variant": _parse_variant_v1(document),
        "skipped": document["skipped"],
        "seeds": document.get("seeds", 0),  # only studies read it, and every study stored it
        "expected_fits": document["expected"],
        "place": study | {"implied": study.get("varies", [])},
        "points_read": counts["points"],
        "requested_at": document["requested"],
    }


def _parse_variant_v1(document: Document) -> Document:
    """Parse format 1's variant string, whose last tag may name a transfer's source cohort."""
    text, *transfer = re.split(r"(?:^| )(pretrained|trained)-on=", document["variant"], maxsplit=1)
    tags = dict(re.findall(r"(?:^| )(\w+)=(\S*)", text))
    settings = document["settings"]
    variant = {
        "quick": document["quick"],
        "shuffled": document["shuffled"],
        "folds": int(tags["folds"]) if "folds" in tags else None,
        "search": document["search"],
        "vary": tags["vary"].split("+") if "vary" in tags else [],
        "settings": {name: settings[name] for name in tags if name in settings},
    }
    if transfer:
        transfer_type, source = transfer
        variant[f"{transfer_type}_on"] = source
    return variant


def _migrate_metadata_v2(document: Document) -> Document:
    """Count the exclusions, which format 2 stored only as "reason" or "reason: detail"."""
    cohort = document["cohort"]
    counts = Counter(text.partition(":")[0] for _, text in cohort["excluded"])
    return document | {"cohort": cohort | {"exclusion_counts": dict(counts.most_common())}}


# Keyed by record type and source version.
MIGRATIONS: dict[tuple[type, int], Callable[[Document], Document]] = {
    (ConfigurationMetadata, 1): _migrate_metadata_v1,
    (ConfigurationMetadata, 2): _migrate_metadata_v2,
}
