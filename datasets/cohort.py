"""The `Cohort` class: scans with the data that is withheld from methods, such as IDs and labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bench.core.arrays import Array
from bench.core.hashing import compute_hash
from bench.datasets.exclusions import Exclusion
from bench.datasets.links import find_connected_components, find_equal_pairs
from bench.datasets.normalization import (
    make_id_key,
    normalize_category,
    normalize_session,
    normalize_subject_ids,
)
from bench.datasets.numeric import has_zero_padded_codes, is_numeric_column, parse_numeric_column
from bench.datasets.observations import make_observation_ids
from bench.datasets.scans import COVARIATE_DEFAULTS, Index, Labelled, Scans, resolve_indices
from bench.datasets.targets import DEFAULT_TARGET, Target

if TYPE_CHECKING:
    import pandas as pd

PART_HASH_LENGTH = 6


@dataclass(frozen=True)
class Atlas:
    """ROI metadata, in the column order of the time series."""

    names: tuple[str, ...] = ()
    codes: tuple[str, ...] = ()
    centres: tuple[tuple[float, ...], ...] = ()  # MNI coordinates in millimetres
    networks: tuple[str, ...] = ()  # the functional network of each ROI
    voxels: str = field(default="", repr=False)  # the label image; see `atlases.geometry`
    name: str = ""  # of a named atlas, such as "cc200"

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Self:
        """Create an atlas from the decoded JSON of its fields."""
        centres = tuple(map(tuple, document["centres"]))
        return cls(
            names=tuple(document["names"]),
            codes=tuple(document["codes"]),
            centres=centres,
            networks=tuple(document.get("networks", ())),
            voxels=document.get("voxels", ""),
            name=document.get("name", ""),
        )


@dataclass(frozen=True)
class ScanDetails:
    """Metadata of one scan, other than its ID, its label and its entry in `Scans`."""

    family: str = ""
    subject_id: str = ""  # overrides the subject derived from the scan's ID (similar_ids="same")
    session: str = ""  # the manifest's value in lower case; "" if absent
    recorded_length: int = 0  # time points after censoring and before truncation; 0 if unknown
    former_tr: float | None = None  # the TR before a correction, which stored keys contain
    source: int = 0  # index of the original cohort after concatenation
    column_values: Mapping[str, str] = field(default_factory=dict)  # manifest row, by column name
    name: str = ""  # the manifest's file name; joined runs are separated by " + "
    copy_marks: tuple[str, ...] = ()  # hashes shared by duplicates and by scans with a common run


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """Scans with their IDs and labels, as returned by `bench.load_cohort` and `bench.make_cohort`.

    Indexing with integers, a boolean mask or a slice returns a subset.

    Attributes
    ----------
    name : str
    scans : Scans
        The time series and covariates that methods receive.
    subjects : array of str
        The ID of each scan, as provided. A subject may have several scans.
    labels : array
        1 for a patient, 0 for a control, -1 if missing. With `target` or `classes`, the class
        index, or for regression the value, with NaN if missing.
    atlas : Atlas
        The names, codes and centres of the ROIs, where available.
    diagnosis : str
        The patients' diagnosis, for a built-in cohort.
    origin : str
        Identifier that distinguishes two manifests with the same name.
    excluded : tuple of (str, str)
        The ID of each excluded scan, and the reason.
    built_in : bool
        Whether this is a built-in cohort or a subset of one.
    part : str
        A short hash for a subset or a cohort loaded from a DataFrame, which `name` and `origin`
        do not identify. Otherwise "".
    cut_reason : str
        The reason why all time series were truncated to the common length; "" if they were not.
    target : Target
        The predicted variable: its `column`, and its `class_names` in label order.
    """

    name: str
    scans: Scans
    subjects: Array
    labels: Array
    atlas: Atlas = Atlas()
    diagnosis: str = ""
    origin: str = ""
    exclusions: tuple[tuple[str, Exclusion], ...] = ()
    built_in: bool = False
    part: str = ""
    details: tuple[ScanDetails, ...] = ()
    cut_reason: str = ""
    target: Target = DEFAULT_TARGET
    default_name: str = ""  # the name before `rename`; "" if it is `name`

    def __post_init__(self) -> None:
        if len(self.details) != len(self):  # omitted, or `replace` changed the scan count
            object.__setattr__(self, "details", (ScanDetails(),) * len(self))

    @classmethod
    def concatenate(cls, cohorts: Sequence[Self]) -> Self:
        """Concatenate `cohorts`, keeping the name, origin and atlas of the first.

        All must have the same ROI order. Subjects and families of different cohorts remain
        distinct, even if their IDs are equal.
        """
        details: list[ScanDetails] = []
        for cohort in cohorts:
            offset = max((scan.source + 1 for scan in details), default=0)
            details += [replace(scan, source=scan.source + offset) for scan in cohort.details]
        missing_label = cohorts[0].target.missing_label
        labels = [
            np.where(cohort.target.is_known(cohort.labels), cohort.labels, missing_label)
            for cohort in cohorts
        ]
        return replace(
            cohorts[0],
            scans=Scans.concatenate([cohort.scans for cohort in cohorts]),
            subjects=np.concatenate([cohort.subjects for cohort in cohorts]),
            labels=np.concatenate(labels),
            details=tuple(details),
        )

    def __len__(self) -> int:
        return len(self.subjects)

    def __repr__(self) -> str:
        return (
            f"Cohort({self.name}: {len(self)} scans of {self.count_people()} subjects, "
            f"{self.describe_labels()}, {self.scans.describe_shape()})"
        )

    def __getitem__(self, index: Index) -> Self:
        indices = resolve_indices(index, len(self))
        return replace(
            self,
            scans=self.scans[indices],
            subjects=self.subjects[indices],
            labels=self.labels[indices],
            details=tuple(self.details[i] for i in indices),
        ).with_part_hash()

    @property
    def excluded(self) -> tuple[tuple[str, str], ...]:
        """The ID of each excluded scan, and the reason as text."""
        return tuple((subject, str(exclusion)) for subject, exclusion in self.exclusions)

    @cached_property
    def has_longer_scans(self) -> bool:
        """Whether any time series is longer than the common length."""
        return bool((self.scans.lengths > self.scans.points).any())

    def describe_labels(self) -> str:
        """Return a phrase such as "20 patients, 25 controls" or "age from 7 to 18"."""
        class_names, labels = (
            self.target.class_names,
            self.labels[self.target.is_known(self.labels)],
        )
        if not len(labels):
            return "no labels"
        if not class_names:
            return f"{self.target.column} from {labels.min():g} to {labels.max():g}"
        if self.target == DEFAULT_TARGET:
            counts = {"patient": self.count_people(1), "control": self.count_people(0)}
            return ", ".join(
                f"{count:,} {name}{'s' * (count != 1)}" for name, count in counts.items()
            )
        return ", ".join(
            f"{name}: {self.count_people(label):,}" for label, name in enumerate(class_names)
        )

    @property
    def key_name(self) -> str:
        """The name in the keys of stored fits, which `rename` does not change."""
        return self.default_name or self.name

    def rename(self, name: str) -> Self:
        """Return a copy that tables and reports call `name`, or the cohort itself if it is ""."""
        if not name:
            return self
        # The default name has the options that select data, so `part` must now distinguish them.
        part = self.part or compute_hash(self.name)[:PART_HASH_LENGTH]
        return replace(self, name=name, default_name=self.key_name, part=part)

    def with_part_hash(self) -> Self:
        """Return a copy whose `part` distinguishes it from cohorts of the same name and origin."""
        families = [scan.family for scan in self.details]
        content_hash = compute_hash(*self._list_hashed_fields(), families)
        return replace(self, part=content_hash[:PART_HASH_LENGTH])

    def without_labels(self) -> Self:
        """Return an unlabelled copy, for pre-training."""
        return replace(self, labels=np.full(len(self), -1), target=DEFAULT_TARGET)

    def select_labelled(self, indices: Array) -> Labelled:
        """Return the scans at `indices` with their labels, as input for `Method.fit`."""
        groups = np.unique(self.groups[indices], return_inverse=True)[1]
        subject_indices = np.unique(self.people[indices], return_inverse=True)[1]
        return Labelled(self.scans[indices], self.labels[indices], groups, subject_indices)

    def count_people(self, label: int | None = None) -> int:
        """Count the subjects: all of them, or those with `label`, such as 1 for patients."""
        subject_ids = self.people if label is None else self.people[self.labels == label]
        return len(set(subject_ids.tolist()))

    @cached_property
    def base_subject_ids(self) -> Array:
        """The ID of each scan, without the affix that `similar_ids="same"` removes."""
        pairs = zip(self.details, self.subjects.tolist(), strict=True)
        return np.array([scan.subject_id or subject for scan, subject in pairs], dtype=str)

    @cached_property
    def people(self) -> Array:
        """The normalised subject ID of each scan, equal for `sub-0050003_ses-2` and `50003`."""
        sources = np.array([scan.source for scan in self.details])
        subject_ids = np.empty(len(self), object)
        for source in np.unique(sources):
            used_ids = set(subject_ids[sources < source])
            source_ids = normalize_subject_ids(self.base_subject_ids[sources == source].tolist())
            subject_ids[sources == source] = [
                f"{subject_id} of {source}" if subject_id in used_ids else subject_id
                for subject_id in source_ids
            ]
        return subject_ids.astype(str)

    @cached_property
    def sessions(self) -> Array:
        """The normalised session of each scan; "" if absent."""
        return np.array([normalize_session(scan.session) for scan in self.details], dtype=str)

    @cached_property
    def observations(self) -> Array:
        """The ID of each scan's scoring unit, within which the target is constant.

        It equals `people`, unless any subject's target changes between sessions: then every ID
        consists of subject and session. This is decided separately for each concatenated cohort
        and for each subset, so index the full cohort's array to get the IDs of a fold.
        """
        sources = np.array([scan.source for scan in self.details])
        observation_ids = self.people.astype(object)
        for source in np.unique(sources):
            mask = sources == source
            observation_ids[mask] = make_observation_ids(
                self.people[mask], self.sessions[mask], self.labels[mask], self.target
            )
        return observation_ids.astype(str)

    @property
    def has_changing_target(self) -> bool:
        """Whether any subject's target changes between sessions."""
        return not np.array_equal(self.observations, self.people)

    @cached_property
    def scan_names(self) -> Array:
        """The file name of each scan, or else its ID, with "#2" for the second scan of an ID."""
        scan_counts: Counter[str] = Counter()
        names = []
        for subject, scan in zip(self.subjects.tolist(), self.details, strict=True):
            scan_counts[subject] += 1
            names.append(scan.name or format_scan_name(subject, scan_counts[subject]))
        return np.array(names, dtype=str)

    @cached_property
    def duplicate_pairs(self) -> Array:
        """Index pairs (pairs × 2) of duplicate scans, or of one subject's scans under two IDs."""
        mark_counts = [len(scan.copy_marks) for scan in self.details]
        scan_indices = np.repeat(np.arange(len(self)), mark_counts)
        marks = np.array([mark for scan in self.details for mark in scan.copy_marks], dtype=str)
        marked_pairs = scan_indices[find_equal_pairs(marks)]
        pairs = np.concatenate([find_equal_pairs(self.scans.ids), marked_pairs])
        # Inlined into `np.unique`, this expression takes mypy a minute to check.
        distinct_pairs: Array = pairs[pairs[:, 0] != pairs[:, 1]]
        return np.unique(distinct_pairs, axis=0)

    @cached_property
    def groups(self) -> Array:
        """For each scan, the lowest index of the scans linked by subject, family or duplication.

        A group is never split between folds. Members of a family may have different labels.
        """
        families = [f"{scan.source} {scan.family}" if scan.family else "" for scan in self.details]
        return find_connected_components(
            len(self),
            find_equal_pairs(self.people),
            find_equal_pairs(np.array(families, dtype=str)),
            self.duplicate_pairs,
        )

    @cached_property
    def covariates(self) -> pd.DataFrame:
        """Table of all manifest columns, with one row per scan. Methods do not receive it.

        Without a manifest, the columns are subject, label, tr, site, age, sex and motion, and
        those that a built-in cohort offers as targets.
        """
        import pandas as pd

        table = pd.DataFrame([scan.column_values for scan in self.details])
        columns = {name: _convert_column(values) for name, values in table.items()}
        if self.built_in or not columns:
            covariates = {name: getattr(self.scans, name) for name in COVARIATE_DEFAULTS}
            columns = {"subject": self.subjects, "label": self.labels, **covariates, **columns}
        return pd.DataFrame(columns)

    @cached_property
    def fingerprint(self) -> str:
        """Hash of the data that fits depend on. It is part of stored keys, and must not change."""
        fields = self._list_hashed_fields()
        if self.has_changing_target:
            return compute_hash(*fields, self.observations.tolist(), self.groups.tolist())
        id_keys = np.array([make_id_key(subject) for subject in self.subjects.tolist()], dtype=str)
        id_groups = find_connected_components(
            len(self), find_equal_pairs(id_keys), find_equal_pairs(self.scans.ids)
        )
        if np.array_equal(self.people, id_keys) and np.array_equal(self.groups, id_groups):
            return compute_hash(*fields)
        # Hash `people` and `groups` too, so that fits split by `id_groups` are not reused.
        return compute_hash(*fields, self.people.tolist(), self.groups.tolist())

    def _list_hashed_fields(self) -> list[list[Any]]:
        scans = self.scans
        uncorrected_trs = [
            tr if scan.former_tr is None else scan.former_tr
            for tr, scan in zip(scans.tr.tolist(), self.details, strict=True)
        ]
        return [
            self.subjects.tolist(),
            self.labels.tolist(),
            scans.ids.tolist(),
            uncorrected_trs,
            scans.site.tolist(),
            scans.age.tolist(),
            scans.sex.tolist(),
            scans.motion.tolist(),
        ]


def format_scan_name(subject: str, scan_number: int) -> str:
    """Return the name of a scan without a file. `scan_number` starts at 1 for each `subject`."""
    return subject if scan_number == 1 else f"{subject}#{scan_number}"


def _convert_column(values: pd.Series[Any]) -> pd.Series[Any]:
    """Convert a manifest column to numbers if it is numeric, and missing values to NaN."""
    import pandas as pd

    texts = values.fillna("").tolist()
    if is_numeric_column(texts) and not has_zero_padded_codes(texts):
        column = parse_numeric_column(texts, str(values.name))
        if not column.errors:
            numbers = pd.Series(column.values, values.index)
            return numbers.astype(int) if (numbers % 1 == 0).all() else numbers
    return values.where(values.map(normalize_category) != "")
