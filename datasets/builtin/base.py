"""Base classes of built-in cohorts. To add one, subclass them and register it in `loading`."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, override

from bench.core.errors import BenchError
from bench.core.hashing import compute_hash
from bench.core.options import format_option
from bench.datasets import cache
from bench.datasets.atlases.catalogue import AAL
from bench.datasets.options import CohortOptions
from bench.datasets.raw_cohort import RawCohort
from bench.datasets.sources import SourceReader

logger = logging.getLogger(__name__)

PAPER_LENGTH = 170  # the FENet paper truncates every scan to this many time points


class BuiltInCohort(ABC):
    """Cohort that is loaded by name."""

    name: ClassVar[str]
    description: ClassVar[str]  # shown by `bench data list`
    citation: ClassVar[str] = ""  # a phrase for a methods paragraph

    @abstractmethod
    def load_raw_cohort(self, options: CohortOptions) -> RawCohort:
        """Return all scans, before screening."""

    def is_ready(self) -> bool:
        """Return whether the cohort is available without a download."""
        return True

    def fetch(self, locations: Sequence[str], options: CohortOptions) -> None:
        """Cache the cohort from the directories, archives or URLs in `locations`."""
        raise BenchError(f"{format_option('source')} has no effect: {self.name} needs no files.")


class PublicCohort(BuiltInCohort):
    """Cohort that is fetched once and then loaded from the cache."""

    terms: ClassVar[str]  # terms of use, logged when the cohort is fetched
    default_urls: ClassVar[tuple[str, ...]]
    # Hash of the parsed signals and labels, since GitHub's archives are not byte-reproducible.
    fingerprint: ClassVar[str | None] = None
    scan_count: ClassVar[int] = 0  # in a complete copy
    length: ClassVar[int | None] = None  # time points per scan, if the definition fixes them

    @abstractmethod
    def read_sources(self, reader: SourceReader, options: CohortOptions) -> RawCohort:
        """Parse the source files into the raw cohort that is cached."""

    def apply_corrections(self, raw_cohort: RawCohort, options: CohortOptions) -> None:
        """Apply corrections and exclusion rules in place.

        This runs on every load, so it also applies to caches written by earlier releases.
        """

    def get_cache_name(self, options: CohortOptions) -> str:
        """Return the stem of the cache file's name."""
        return self.name

    def get_cache_path(self, options: CohortOptions) -> Path:
        """Return the path of the cache file."""
        return cache.get_cache_directory() / f"{self.get_cache_name(options)}.npz"

    @override
    def is_ready(self) -> bool:
        return self.get_cache_path(CohortOptions()).exists()

    @override
    def fetch(self, locations: Sequence[str], options: CohortOptions) -> None:
        with SourceReader(locations) as reader:
            logger.info(f"{self.terms}\nSource: {reader}")
            raw_cohort = self.read_sources(reader, options)
            if self.fingerprint and compute_fingerprint(raw_cohort) != self.fingerprint:
                raise BenchError(
                    f"{reader} is not a complete, unmodified copy of {self.name}: its fingerprint "
                    f"differs ({len(raw_cohort.usable_records)} readable scans, "
                    f"{self.scan_count} expected). Nothing was cached."
                )
            raw_cohort.source = reader.locations_hash
            cache.save_raw_cohort(self.get_cache_path(options), raw_cohort)

    @override
    def load_raw_cohort(self, options: CohortOptions) -> RawCohort:
        path = self.get_cache_path(options)
        if not path.exists():
            self.fetch(self.default_urls, options)
        try:
            raw_cohort = cache.load_raw_cohort(path)
        except BenchError as error:
            hint = f"Delete it, and run `bench data fetch {self.name}`."
            raise BenchError(f"{error} {hint}") from error
        raw_cohort.name, raw_cohort.built_in, raw_cohort.has_qc = self.name, True, True
        raw_cohort.length = self.length or min(
            record.timepoint_count for record in raw_cohort.usable_records
        )
        if self.length is not None:
            raw_cohort.cut_reason = "the paper's length"
        self.apply_corrections(raw_cohort, options)
        if raw_cohort.atlas.codes == AAL.codes:  # caches of earlier releases have no atlas name
            raw_cohort.atlas = replace(raw_cohort.atlas, name=AAL.name)
        return raw_cohort


def compute_fingerprint(raw_cohort: RawCohort) -> str:
    """Hash the subject IDs, labels and time series of `raw_cohort`."""
    scan_keys = (
        # Adding 0.0 converts -0.0 to 0.0.
        (record.subject, record.label, compute_hash((record.series + 0.0).tobytes()))
        for record in raw_cohort.records
        if record.series is not None
    )
    return compute_hash(sorted(scan_keys))
