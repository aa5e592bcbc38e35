"""Base class for the output conventions of a preprocessing pipeline."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from bench.datasets.options import CohortOptions
from bench.datasets.raw_cohort import RawCohort, Record
from bench.datasets.readers.bids.entities import ScanSelector
from bench.datasets.readers.bids.layout import BidsFile, Layout


@dataclass(frozen=True)
class Run:
    """File of one run, and the record that it is read into."""

    file: BidsFile
    record: Record


class BasePipeline(ABC):
    """Reader of one pipeline's scans. To add a pipeline, register a subclass in `PIPELINES`."""

    name: str
    scan_pattern: str  # the file names of its scans, for error messages
    unsupported_options: dict[str, str]  # the reason for rejecting each option

    def __init__(self, layout: Layout, options: CohortOptions) -> None:
        self.layout, self.options = layout, options
        self.scans = list(filter(self.is_scan, layout.files))
        self.notes: list[str] = []

    @staticmethod
    @abstractmethod
    def is_scan(file: BidsFile) -> bool:
        """Return whether `file` contains BOLD signals, in any task, atlas and space."""

    @abstractmethod
    def select_scans(self) -> ScanSelector:
        """Apply the options, and return the selected scans with any missing options."""

    @abstractmethod
    def find_sidecars(self, scan: BidsFile) -> list[BidsFile]:
        """Return the JSON files that may contain the TR of `scan`, in order of preference."""

    @abstractmethod
    def find_motion_tables(self, scan: BidsFile) -> list[BidsFile]:
        """Return the tables of framewise displacement for `scan`, in order of preference."""

    @abstractmethod
    def attach_series(self, raw_cohort: RawCohort, runs: list[Run], roi_count: int | None) -> None:
        """Read the time series of each run into its record. Censored volumes are NaN."""
