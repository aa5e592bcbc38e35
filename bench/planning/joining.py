"""Concatenation of cohorts on one atlas, with each subject in only one of them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from bench.core.errors import BenchError
from bench.core.options import format_option
from bench.datasets.atlases.geometry import has_geometry
from bench.datasets.atlases.mapping import AtlasMap, match_atlases
from bench.datasets.cohort import Atlas, Cohort
from bench.datasets.identity.overlap import mask_overlapping_subjects
from bench.datasets.normalization import normalize_category
from bench.datasets.targets import Target
from bench.datasets.validation.atlas_fit import check_atlas_matches_scans
from bench.datasets.validation.roi_order import check_matching_cohorts

logger = logging.getLogger(__name__)


class TargetOwner(Protocol):
    """A cohort or a stored model."""

    @property
    def name(self) -> str:
        """The name in messages."""

    @property
    def target(self) -> Target:
        """The prediction target."""

    @property
    def diagnosis(self) -> str:
        """The diagnosis of the patients, or ""."""


@dataclass(frozen=True, eq=False)
class AlignedCohort:
    """A cohort on its own atlas, and the map to the common `atlas` of a run."""

    cohort: Cohort
    atlas_map: AtlasMap
    atlas: Atlas
    notes: tuple[str, ...] = ()  # on its excluded subjects

    @cached_property
    def mapped_cohort(self) -> Cohort:
        """The cohort on the common atlas."""
        return self.atlas_map.map_cohort(self.cohort, self.atlas)


def join_cohorts(
    reference: Cohort, others: Sequence[Cohort], shared_ids: str | None = None
) -> tuple[Cohort, tuple[str, ...]]:
    """Concatenate `others` to `reference`, on its atlas and without shared subjects; add notes."""
    parts = align_cohorts([reference, *others], reference, shared_ids)
    combined, notes = concatenate_cohorts(parts)
    notes += tuple(
        describe_mapping(part.atlas_map, part.cohort.name, reference.name, "scans")
        for part in parts
        if not part.atlas_map.is_same_atlas
    )
    for note in notes:
        logger.info(note)
    return combined, notes


def align_cohorts(
    cohorts: Sequence[Cohort], reference: Cohort, shared_ids: str | None
) -> list[AlignedCohort]:
    """Match `cohorts` to the atlas of `reference`, and keep each subject only in its first one."""
    parts: list[AlignedCohort] = []
    for cohort in cohorts:
        atlas_map, notes = match_cohort_atlases(cohort, reference), []
        is_trusted = cohort is reference or (reference.built_in and cohort.built_in)
        if atlas_map.is_same_atlas and not is_trusted:
            check_matching_cohorts(reference, atlas_map.map_cohort(cohort, reference.atlas))
        for earlier in (part.cohort for part in parts):
            is_shared = mask_overlapping_subjects(cohort, earlier, shared_ids)
            if is_shared.all():
                raise BenchError(
                    f"Every subject of {cohort.name} is also in {earlier.name}, by ID or by scan, "
                    "so none remains for training."
                )
            if is_shared.any():
                count = len(set(cohort.people[is_shared]))
                notes.append(
                    f"{count} subjects of {cohort.name} are excluded: they are also in "
                    f"{earlier.name}."
                )
                cohort = replace(cohort[np.flatnonzero(~is_shared)], part=cohort.part)
        parts.append(AlignedCohort(cohort, atlas_map, reference.atlas, tuple(notes)))
    return parts


def concatenate_cohorts(parts: Sequence[AlignedCohort]) -> tuple[Cohort, tuple[str, ...]]:
    """Concatenate `parts` on their common atlas, and return notes on exclusions and length."""
    cohorts = [part.mapped_cohort for part in parts]
    notes = [note for part in parts for note in part.notes]
    lengths = {cohort.scans.points for cohort in cohorts}
    if len(lengths) > 1 and min(lengths):
        names = " and ".join(cohort.name for cohort in cohorts)
        notes.append(f"With {names} together, the common length is {min(lengths)} time points.")
    return Cohort.concatenate(cohorts), tuple(notes)


def match_cohort_atlases(cohort: Cohort, reference: Cohort) -> AtlasMap:
    """Return the map from the atlas of `cohort` to that of `reference`, or raise `BenchError`."""
    try:
        atlas_map = match_atlases(
            cohort.atlas, cohort.scans.rois, reference.atlas, reference.scans.rois
        )
    except BenchError as error:
        unlocated = [item.name for item in (cohort, reference) if not has_geometry(item.atlas)]
        hint = describe_missing_geometry(unlocated) if unlocated else ""
        raise BenchError(
            f"{cohort.name} has another atlas than {reference.name}: it {error}.{hint}"
        ) from None
    if not atlas_map.is_same_atlas:
        for item in (cohort, reference):
            check_atlas(item)
    return atlas_map


def check_atlas(cohort: Cohort) -> None:
    """Reject a user's atlas that the scans contradict. A built-in cohort has the right one."""
    if not cohort.built_in:
        check_atlas_matches_scans(cohort)


def describe_missing_geometry(names: Sequence[str]) -> str:
    """Return the sentence that asks for the atlas of the cohorts or models `names`."""
    return (
        f" A map between atlases needs the ROI locations of {' and '.join(names)}: pass "
        f"{format_option('atlas')} with a name, a label image or a table of centres, and for a "
        "second cohort in brackets, as in 'other.tsv[atlas=cc200]'."
    )


def describe_mapping(atlas_map: AtlasMap, source_name: str, target_name: str, content: str) -> str:
    """Describe that the `content` of the source, "weights" or "scans", is mapped."""
    return (
        f"The {content} of {source_name} are mapped to the atlas of {target_name} by ROI overlap, "
        f"which covers {atlas_map.describe_coverage(source_name, target_name)}."
    )


def describe_target_mismatch(reference: TargetOwner, other: TargetOwner) -> str:
    """Describe how the targets of two cohorts differ, or return "" if they may be equal."""
    definitions = [
        (cohort.target.type_name, [*map(normalize_category, cohort.target.class_names)])
        for cohort in (reference, other)
    ]
    if definitions[0] != definitions[1]:
        return f"{reference.name} and {other.name} do not have the same classes"
    diagnoses = {reference.diagnosis, other.diagnosis} - {""}
    if len(diagnoses) > 1 and not reference.target.column:
        return (
            f"The patients of {reference.name} have {reference.diagnosis}, and those of "
            f"{other.name} have {other.diagnosis}"
        )
    return ""


def get_unique_name(cohort: Cohort, cohorts: Sequence[Cohort]) -> str:
    """Return the name of `cohort`, with a suffix if another of `cohorts` has the same name."""
    if any(other.name == cohort.name and other is not cohort for other in cohorts):
        return f"{cohort.name} ({cohort.part or cohort.origin or cohort.fingerprint})"
    return cohort.name
