"""Mutable scan records, as readers return them and `screening` converts them to a cohort.

The cohort cache stores `Record` and `RawCohort` by their field names.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import nan

import numpy as np

from bench.core.arrays import Array
from bench.datasets.cohort import Atlas
from bench.datasets.exclusions import Exclusion, Reason
from bench.datasets.normalization import extract_session, normalize_session, normalize_subject_id
from bench.datasets.observations import make_observation_ids
from bench.datasets.targets import DEFAULT_TARGET, Target

NO_LABEL = "has no label"  # the `Record.problem` that the `keep_unlabelled` option clears


@dataclass
class Record:
    """One scan and its metadata."""

    subject: str
    label: float = -1  # encoded as the target defines
    series: Array | None = None  # time points × ROIs
    matrix: Array | None = None  # ROIs × ROIs Pearson correlations, if `series` is None
    file: str = ""
    name: str = ""  # display name; overrides `file`
    session: str = ""  # a subject's runs within one session are joined
    person_id: str = ""  # overrides `subject` as the subject ID (similar_ids="same")
    site: str = ""
    sex: str = ""
    age: float = nan
    motion: float = nan
    tr: float = nan
    former_tr: float | None = None  # the TR before a correction
    family: str = ""
    cells: dict[str, str] = field(default_factory=dict)  # manifest row, by column name
    failed_qc: bool = False
    censored: int = 0  # the number of volumes dropped from `series`
    copy_marks: tuple[str, ...] = ()  # hashes shared by records that contain the same run
    excluded: Exclusion | None = None
    problem: str = ""  # an error that the user must resolve before the scan can be used

    @property
    def timepoint_count(self) -> int:
        """The length of `series`; 0 if there is none."""
        return 0 if self.series is None else len(self.series)

    @property
    def values(self) -> Array:
        """The time series or the matrix. Requires `is_read`."""
        values = self.matrix if self.series is None else self.series
        assert values is not None
        return values

    @property
    def is_read(self) -> bool:
        """Whether the record holds a time series or a matrix."""
        return self.series is not None or self.matrix is not None

    @property
    def is_usable(self) -> bool:
        """Whether the record is neither excluded nor invalid."""
        return not (self.excluded or self.problem)

    @property
    def normalized_subject_id(self) -> str:
        """The normalised subject ID."""
        return normalize_subject_id(self.person_id or self.subject)

    @property
    def normalized_session(self) -> str:
        """The normalised session from the session column, the ID or the path; "" if absent."""
        return (
            normalize_session(self.session)
            or extract_session(self.subject)
            or extract_session(self.file)
        )

    @property
    def display_name(self) -> str:
        """The name of the scan in messages."""
        return self.name or self.file or self.subject

    def is_excluded_for(self, reason: Reason) -> bool:
        """Return whether the scan is excluded with the code `reason`."""
        return self.excluded is not None and self.excluded.reason is reason


@dataclass
class RawCohort:
    """All records of a dataset, including unusable ones, and the dataset's metadata."""

    name: str
    records: list[Record]
    atlas: Atlas = field(default_factory=Atlas)
    diagnosis: str = ""
    target: Target = DEFAULT_TARGET
    origin: str = ""
    built_in: bool = False
    source: str = ""  # identifies the files from which a built-in cohort was fetched
    length: int | None = None  # the common length, set by a built-in cohort or by screening
    cut_reason: str = ""  # why every time series is truncated to `length`; "" if none is
    has_series: bool = True  # False for connectivity matrices
    matrix_kind: str = ""  # the matrix type in the files, before conversion to Pearson's r
    has_qc: bool = False  # whether the source provides quality control ratings
    took_tr: bool = False  # whether the `tr` option set the TR of any scan
    headings: list[str] = field(default_factory=list)  # the manifest's column names
    used_columns: dict[str, str] = field(default_factory=dict)  # column name by role
    problems: list[str] = field(default_factory=list)  # cohort-level errors
    warnings: list[str] = field(default_factory=list)  # conditions that may bias the scores
    notes: list[str] = field(default_factory=list)  # how the input was interpreted, for the summary

    @property
    def usable_records(self) -> list[Record]:
        """The records that are neither excluded nor invalid."""
        return [record for record in self.records if record.is_usable]

    @property
    def excluded_records(self) -> list[Record]:
        """The records with an exclusion."""
        return [record for record in self.records if record.excluded]

    def get_class_name(self, label: float) -> str:
        """Return the display name of `label`, such as "patient", a class name or "unknown"."""
        if not self.target.is_known(np.array(label)):
            return "unknown"
        if self.target == DEFAULT_TARGET:
            return "patient" if label else "control"
        return self.target.class_names[int(label)] if self.target.class_names else "known"

    def make_observation_ids(self, records: Sequence[Record]) -> Array:
        """Return the subject ID of each of `records`, or its session ID if the target changes."""
        subject_ids = np.array([record.normalized_subject_id for record in records], dtype=str)
        sessions = np.array([record.normalized_session for record in records], dtype=str)
        labels = np.array([record.label for record in records])
        return make_observation_ids(subject_ids, sessions, labels, self.target)

    def drop_labels(self) -> None:
        """Set every record's label to missing."""
        for record in self.records:
            record.label = self.target.missing_label

    def qualify_name(self, qualifiers: list[str]) -> None:
        """Append the options that change the data to `name`, as in abide[length=100 pad]."""
        if qualifiers:
            self.name += f"[{' '.join(qualifiers)}]"
