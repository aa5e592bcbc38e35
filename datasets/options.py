"""Options that control how a dataset is loaded. Imports are minimal, to keep `--help` fast."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

from bench.core.errors import BenchError, validate_choice
from bench.core.options import (
    check_range,
    declare_option,
    ensure_list,
    format_option,
    parse_pairs,
)
from bench.datasets.limits import MIN_ROIS

# Titles of the help panels.
TARGET_PANEL = "Prediction target"
INPUT_PANEL = "Input data"
BIDS_PANEL = "BIDS derivatives (XCP-D, fMRIPrep)"
SELECTION_PANEL = "Scan length and inclusion criteria"
PCP_PANEL = "ABIDE preprocessing (abide-pcp)"

# Source types, worded for error messages. A built-in cohort's source type is its name.
MANIFEST = "a manifest"
WORKBOOK = "an Excel manifest"
ARRAYS = "arrays"
BIDS_DIRECTORY = "a BIDS derivatives directory"
LOADED = "a loaded cohort"
ABIDE_PCP = "abide-pcp"
TABLE_SOURCES = (MANIFEST, WORKBOOK)
USER_SOURCES = (*TABLE_SOURCES, ARRAYS, BIDS_DIRECTORY)

ORIENTATIONS = ("time-by-roi", "roi-by-time")
MATRIX_TYPES = ("pearson", "fisher-z", "covariance", "partial", "precision")
OPTION_CHOICES = {
    "orientation": ORIENTATIONS,
    "matrices": MATRIX_TYPES,
    "runs": ("join", "separate"),
    "stack_order": ("table", "id"),
    "similar_ids": ("same", "different"),
}
MAX_NAME_LENGTH = 80
ROI_RANGE_PATTERN = re.compile(r"(\d{1,6})(?:\s*[-–:]\s*(\d{1,6}))?")

Labels = str | int | Sequence[str | int]
Names = str | Sequence[str]
Pairs = str | Sequence[str] | Mapping[str, Any]


@dataclass
class CohortOptions:
    """Options for loading a dataset as a cohort.

    Options are declared with these properties:

    - `source_types`: the source types that the option applies to; by default all but `LOADED`.
    - `shared`: the option controls how files are parsed, so it also applies to auxiliary cohorts.
      The other options select scans or describe one cohort, such as its TR.
    - `reads_labels`, `series_only`: the option has no effect without labels, or on matrices.
    - `in_cohort_name`: the option selects different data, so it is added to the cohort's name.
      Names are hashed, so these options must keep their order.
    - `takes_list`: in the brackets of an auxiliary cohort, "+" separates the option's values.
    - `may_be_path`: in an experiment file, the value is relative to the file's directory.
    """

    is_atlas_inherited: ClassVar[bool] = False  # see `AuxiliaryOptions`

    target: str | None = declare_option(
        None,
        "Column to predict instead of the diagnosis. Numeric values select regression, unless "
        "`classes` is set.",
        TARGET_PANEL,
        shared=True,
        reads_labels=True,
    )
    classes: Labels | None = declare_option(
        None,
        "Comma-separated class labels. With two, the last is positive. 'none' selects regression.",
        TARGET_PANEL,
        shared=True,
        reads_labels=True,
    )
    positive: Labels | None = declare_option(
        None,
        "Comma-separated labels of the positive class (patients). Not needed if the labels are 0 "
        "and 1.",
        TARGET_PANEL,
        source_types=USER_SOURCES,
        shared=True,
        reads_labels=True,
        takes_list=True,
    )
    negative: Labels | None = declare_option(
        None,
        "Comma-separated labels of the negative class (controls). Needed if more than one label "
        "remains besides `positive`.",
        TARGET_PANEL,
        source_types=USER_SOURCES,
        shared=True,
        reads_labels=True,
        takes_list=True,
    )
    name: Names | None = declare_option(
        None,
        "Name of the cohort in tables and reports. With several datasets, one name each, "
        "comma-separated.",
        INPUT_PANEL,
    )
    column: Sequence[str] | Mapping[str, str] = declare_option(
        (),
        "Assign a column to a role, as in label=DX, or ignore a role, as in site=none. Repeatable.",
        INPUT_PANEL,
        source_types=(*TABLE_SOURCES, BIDS_DIRECTORY),
        shared=True,
    )
    sheet: str | None = declare_option(
        None,
        "Worksheet of the Excel workbook that contains the phenotypic table.",
        INPUT_PANEL,
        source_types=(WORKBOOK, BIDS_DIRECTORY),
    )
    files: str | Path | None = declare_option(
        None,
        "Path pattern of each row's scans, as in 'series/{subject}_*.tsv', or the path of one "
        "stacked array of all scans.",
        INPUT_PANEL,
        source_types=TABLE_SOURCES,
    )
    stack_order: str | None = declare_option(
        None,
        "Scan order of a stacked array in `files` that has no subject IDs: table (row order) or "
        "id (sorted by subject ID).",
        INPUT_PANEL,
        source_types=TABLE_SOURCES,
    )
    runs: str | None = declare_option(
        None,
        "How to treat a subject's runs from one session: join (concatenate them; the default) or "
        "separate (one scan per run).",
        INPUT_PANEL,
        source_types=USER_SOURCES,
        shared=True,
    )
    similar_ids: str | None = declare_option(
        None,
        "Whether IDs that differ only by a suffix, such as P01_pre and P01_post, identify the "
        "same subject: same or different.",
        INPUT_PANEL,
        source_types=USER_SOURCES,
    )
    assume_equal_processing: bool = declare_option(
        False,
        "Continue even if signal statistics suggest that preprocessing differs between the "
        "classes.",
        INPUT_PANEL,
        source_types=USER_SOURCES,
    )
    keep_unlabelled: bool = declare_option(
        False,
        "Keep unlabelled scans for self-supervised pre-training.",
        INPUT_PANEL,
        source_types=USER_SOURCES,
        reads_labels=True,
    )
    orientation: str | None = declare_option(
        None,
        "Axis order of the time series: time-by-roi (rows are time points) or roi-by-time.",
        INPUT_PANEL,
        source_types=(*TABLE_SOURCES, ARRAYS),
        shared=True,
        series_only=True,
    )
    matrices: str | None = declare_option(
        None,
        "Connectivity measure of the input matrices, if it cannot be inferred: pearson, fisher-z, "
        "covariance, partial or precision.",
        INPUT_PANEL,
        source_types=(*TABLE_SOURCES, ARRAYS),
    )
    atlas: str | None = declare_option(
        None,
        "Parcellation: a name such as aal or schaefer200, a NIfTI label image, or a table of ROIs. "
        "For XCP-D derivatives and abide-pcp, it also selects the files.",
        INPUT_PANEL,
        source_types=(*USER_SOURCES, ABIDE_PCP),
        shared=True,
        may_be_path=True,
    )
    atlas_labels: str | Path | None = declare_option(
        None,
        "Lookup table of the ROI codes and names of the label image in `atlas`.",
        INPUT_PANEL,
        source_types=USER_SOURCES,
        shared=True,
        may_be_path=True,
    )
    tr: float | None = declare_option(
        None,
        "Repetition time (TR) in seconds, for scans whose metadata has none.",
        INPUT_PANEL,
        source_types=USER_SOURCES,
    )
    participants: str | Path | None = declare_option(
        None,
        "Phenotypic table with subject IDs and labels. Defaults to participants.tsv in the "
        "derivatives directory.",
        BIDS_PANEL,
        source_types=(BIDS_DIRECTORY,),
        may_be_path=True,
    )
    task: str | None = declare_option(
        None,
        "BIDS task label to read, as in rest.",
        BIDS_PANEL,
        source_types=(BIDS_DIRECTORY,),
        shared=True,
    )
    space: str | None = declare_option(
        None,
        "Output space (template) to read, as in MNI152NLin2009cAsym.",
        BIDS_PANEL,
        source_types=(BIDS_DIRECTORY,),
        shared=True,
    )
    entity: Pairs = declare_option(
        (),
        "Select files by a BIDS entity other than `task`, `space` and `atlas`, as in acq=mb. "
        "Repeatable.",
        BIDS_PANEL,
        source_types=(BIDS_DIRECTORY,),
        shared=True,
    )
    denoise: str | None = declare_option(
        None,
        "nilearn confound regression strategy for fMRIPrep derivatives: simple, scrubbing, "
        "compcor or ica_aroma.",
        BIDS_PANEL,
        source_types=(BIDS_DIRECTORY,),
        shared=True,
    )
    where: Pairs = declare_option(
        (),
        "Keep the rows that match COLUMN=VALUE, as in visit=baseline. Repeatable.",
        SELECTION_PANEL,
    )
    only_rois: Names | None = declare_option(
        None,
        "ROIs to keep, as 1-based indices or ranges, as in 1-116 or 1-90,109.",
        SELECTION_PANEL,
    )
    length: int | None = declare_option(
        None,
        "Number of time points to keep per scan. Shorter scans are excluded, unless `pad` is set.",
        SELECTION_PANEL,
        series_only=True,
        in_cohort_name=True,
    )
    pad: bool = declare_option(
        False,
        "Pad short scans instead of excluding them. Padding can reveal the acquisition site.",
        SELECTION_PANEL,
        series_only=True,
        in_cohort_name=True,
    )
    max_motion: float | None = declare_option(
        None,
        "Exclude scans whose head motion exceeds this threshold, in mm.",
        SELECTION_PANEL,
        in_cohort_name=True,
    )
    exclude_failed_qc: bool = declare_option(
        False,
        "Exclude scans that failed quality control, according to the qc column.",
        SELECTION_PANEL,
        in_cohort_name=True,
    )
    only_sites: Names | None = declare_option(
        None,
        "Comma-separated acquisition sites to keep.",
        SELECTION_PANEL,
        in_cohort_name=True,
        takes_list=True,
    )
    exclude_sites: Names | None = declare_option(
        None,
        "Comma-separated acquisition sites to exclude.",
        SELECTION_PANEL,
        in_cohort_name=True,
        takes_list=True,
    )
    skip_unreadable: bool = declare_option(
        False,
        "Exclude unreadable or invalid scans instead of raising an error.",
        SELECTION_PANEL,
        shared=True,
    )
    pipeline: str | None = declare_option(
        None,
        "Preprocessing pipeline: cpac (the default), ccs, dparsf or niak.",
        PCP_PANEL,
        source_types=(ABIDE_PCP,),
        shared=True,
    )
    strategy: str | None = declare_option(
        None,
        "Band-pass filtering and global signal regression: filt_noglobal (the default), "
        "filt_global, nofilt_noglobal or nofilt_global.",
        PCP_PANEL,
        source_types=(ABIDE_PCP,),
        shared=True,
    )

    def __post_init__(self) -> None:
        for name, choices in OPTION_CHOICES.items():
            if value := getattr(self, name):
                description = f"value of {format_option(name)}"
                setattr(self, name, validate_choice(description, value, choices))
        self.atlas = str(self.atlas) if self.atlas else None
        if self.atlas_labels and not self.atlas:
            raise BenchError(f"{format_option('atlas_labels')} requires {format_option('atlas')}.")
        if self.classes is not None and (self.positive, self.negative) != (None, None):
            raise BenchError(
                f"{format_option('classes')} cannot be combined with {format_option('positive')} "
                f"or {format_option('negative')}."
            )
        if (label_column := self.column_overrides.get("label")) and self.target:
            raise BenchError(
                f"{format_option('target', self.target)} and "
                f"{format_option('column', f'label={label_column}')} both set the prediction "
                "target. Use only one."
            )
        check_range("tr", self.tr, 0.01, 30)
        check_range("length", self.length, 1)
        check_range("max_motion", self.max_motion, 0)

    @property
    def has_custom_target(self) -> bool:
        """Whether the prediction target is other than patients versus controls."""
        return bool(self.target) or self.classes is not None

    @property
    def column_overrides(self) -> dict[str, str | None]:
        """Column name that `column` assigns to each role; None for a role set to "none"."""
        overrides: dict[str, str | None] = {}
        usage = f"{format_option('column')} takes ROLE=NAME, as in label=DX"
        for role, value in parse_pairs(self.column, usage):
            column_name = str(value).strip()
            if role.lower() in overrides:
                raise BenchError(f"{format_option('column')} assigns the role {role!r} twice.")
            overrides[role.lower()] = None if column_name.lower() in ("", "none") else column_name
        return overrides

    @property
    def where_conditions(self) -> list[tuple[str, Any]]:
        """Column name and values of each condition in `where`."""
        usage = f"{format_option('where')} takes COLUMN=VALUE, as in visit=baseline"
        return parse_pairs(self.where, usage)

    @property
    def roi_ranges(self) -> list[tuple[int, int]]:
        """Sorted, inclusive, 1-based ranges in `only_rois`."""
        items = ensure_list(self.only_rois) if self.only_rois is not None else []
        ranges = []
        for text in (part.strip() for item in items for part in str(item).split("+")):
            match = ROI_RANGE_PATTERN.fullmatch(text)
            first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
            if not 1 <= first <= last:
                raise BenchError(
                    f"{format_option('only_rois')} takes 1-based ranges, as in 1-116, not {text!r}."
                )
            ranges.append((first, last))
        return sorted(ranges)

    @property
    def roi_indices(self) -> list[int]:
        """Sorted 0-based indices of the ROIs in `only_rois`; empty if it is unset."""
        indices = {index for first, last in self.roi_ranges for index in range(first - 1, last)}
        if self.only_rois is not None and len(indices) < MIN_ROIS:
            raise BenchError(
                f"{format_option('only_rois')} must select at least {MIN_ROIS} ROIs, not "
                f"{len(indices)}. Specify a range, as in 1-116."
            )
        return sorted(indices)

    def parse_names(self, dataset_count: int) -> list[str]:
        """Return the value of `name` for each of `dataset_count` datasets; "" if it is unset."""
        if _is_unset(self.name):
            return [""] * dataset_count
        is_single = dataset_count == 1 and isinstance(self.name, str)  # it may contain a comma
        names = [
            str(name).strip() for name in ([self.name] if is_single else ensure_list(self.name))
        ]
        if len(names) != dataset_count or len({name.casefold() for name in names}) < len(names):
            raise BenchError(
                f"{format_option('name')} takes one distinct name for each dataset, "
                f"{dataset_count} in all, not {names}."
            )
        for name in names:
            if not (name.isprintable() and 0 < len(name) <= MAX_NAME_LENGTH):
                raise BenchError(
                    f"{format_option('name')} must be one line of 1 to {MAX_NAME_LENGTH} "
                    f"characters, not {name!r}."
                )
        return names

    @property
    def provided_options(self) -> dict[str, Any]:
        """Options that differ from their defaults, by name."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if not _is_unset(value)}


class AuxiliaryOptions(CohortOptions):
    """Options of an auxiliary cohort whose `atlas` is the primary cohort's.

    That atlas is ignored if the cohort has its own, or if its ROIs are not the cohort's.
    """

    is_atlas_inherited = True


def _is_unset(value: object) -> bool:
    if isinstance(value, tuple | list | dict):
        return len(value) == 0
    return value is None or value is False


def get_source_types(name: str) -> tuple[str, ...]:
    """Return the source types that the option `name` is limited to, or () if it has no limit."""
    (declaration,) = (field for field in fields(CohortOptions) if field.name == name)
    return tuple(declaration.metadata.get("source_types", ()))


def is_applicable(name: str, source_type: str) -> bool:
    """Return whether the option `name` has an effect on a dataset of `source_type`."""
    source_types = get_source_types(name)
    return source_type in source_types if source_types else source_type != LOADED
