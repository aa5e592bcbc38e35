"""Subject overlap between two cohorts, or between a cohort and a stored model's training data.

Equal IDs are not sufficient evidence, since many labs number their subjects from sub-01.
"""

from dataclasses import dataclass

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError, format_truncated_list, validate_choice
from bench.core.options import format_option
from bench.datasets.atlases.mapping import AtlasMap, match_atlases
from bench.datasets.cohort import Atlas, Cohort
from bench.datasets.identity.cross_atlas import match_mapped_scans
from bench.datasets.identity.duplicates import (
    Matches,
    Sketch,
    hash_names,
    match_scans,
    sketch_scans,
)
from bench.datasets.identity.fingerprinting import estimate_null_std
from bench.datasets.identity.similar_ids import extract_stems, match_similar_ids
from bench.datasets.normalization import normalize_subject_id

MIN_TESTED_ID_PAIRS = 5  # with fewer pairs, equal IDs are assumed to be the same subject
SHARED_IDS_CHOICES = ("same", "different")
# A single sex mismatch may be a typing error. Between different subjects, about half mismatch.
MIN_SEX_MISMATCH_COUNT, MIN_SEX_MISMATCH_FRACTION = 2, 0.2


@dataclass(frozen=True)
class TrainingSketch:
    """The result of `sketch_cohort` for one training cohort of a model, with its atlas."""

    arrays: Sketch
    atlas: Atlas
    roi_count: int


def mask_overlapping_subjects(
    source: Cohort, target: Cohort, shared_ids: str | None = None
) -> Array:
    """Find the scans of `source` whose subject, or a relative, is in `target`.

    Subjects are matched by ID, by copies of their scans, and by connectome fingerprinting.

    Parameters
    ----------
    source, target : Cohort
    shared_ids : {"same", "different"}, optional
        Whether an ID in both cohorts denotes the same subject. By default it is inferred.

    Returns
    -------
    ndarray of bool, shape (len(source),)

    Raises
    ------
    BenchError
        If `shared_ids` affects the result, is not provided, and cannot be inferred.
    """
    source_ids, target_ids = _get_subject_ids(source), _get_subject_ids(target)
    matches = _match_cohorts(source, target)
    is_overlapping = np.isin(np.arange(len(source)), matches.pairs[:, 0])
    target_families = {scan.family for scan in target.details} - {""}
    has_shared_id = np.isin(source_ids, target_ids)
    has_shared_id |= np.array([scan.family in target_families for scan in source.details], bool)
    if not (source.built_in and target.built_in):
        has_classes = bool(target.target.class_names)
        strata = np.char.add(target.scans.site, np.where(has_classes, target.labels, 0).astype(str))
        has_shared_id |= match_similar_ids(
            _hash_stems(source), _hash_stems(target), matches.cosines, strata
        )
    if shared_ids is not None:
        description = f"value of {format_option('shared_ids')}"
        are_same_subjects = validate_choice(description, shared_ids, SHARED_IDS_CHOICES) == "same"
    elif (has_shared_id & ~is_overlapping).any():
        is_confirmed = (source_ids[matches.pairs[:, 0]] == target_ids[matches.pairs[:, 1]]).any()
        are_same_subjects = bool(is_confirmed or _are_same_subjects(source, target, has_shared_id))
    else:
        are_same_subjects = False  # either value gives the same result
    if are_same_subjects:
        is_overlapping |= has_shared_id
    return np.isin(source.groups, source.groups[is_overlapping])


def sketch_cohort(cohort: Cohort) -> dict[str, Array]:
    """Return the arrays with which a stored model recognises its training subjects."""
    id_hashes = hash_names(_get_subject_ids(cohort).tolist())
    return sketch_scans(cohort.scans) | {"people": id_hashes, "stems": _hash_stems(cohort)}


def mask_sketched_subjects(
    sketch: Sketch, cohort: Cohort, atlas_map: AtlasMap | None = None
) -> Array:
    """Return a mask of the scans of `cohort` whose subject, or a relative, is in `sketch`.

    `atlas_map` leads from the atlas of `cohort` to that of `sketch`. By default both have the same
    ROIs in the same order.
    """
    if atlas_map is None:
        pairs, cosines = match_scans(cohort.scans, sketch)
    elif atlas_map.is_same_atlas:
        pairs, cosines = match_scans(atlas_map.map_cohort(cohort, cohort.atlas).scans, sketch)
    else:
        pairs, cosines = match_mapped_scans(cohort.scans, sketch, atlas_map)
    is_matched = np.isin(np.arange(len(cohort)), pairs[:, 0])
    is_same_id = hash_names(_get_subject_ids(cohort).tolist())[:, None] == sketch["people"]
    # There is no `shared_ids` option here, so equal IDs count if their scans are more similar than
    # those of different subjects.
    has_few_pairs = is_same_id.sum() < MIN_TESTED_ID_PAIRS
    if has_few_pairs or cosines[is_same_id].mean() > 2 * estimate_null_std(cosines):
        is_matched |= is_same_id.any(axis=1)
    if "stems" in sketch:
        strata = np.zeros(len(sketch["stems"]))
        is_matched |= match_similar_ids(_hash_stems(cohort), sketch["stems"], cosines, strata)
    return np.isin(cohort.groups, cohort.groups[is_matched])


def _get_subject_ids(cohort: Cohort) -> Array:
    return np.array([normalize_subject_id(scan_id) for scan_id in cohort.base_subject_ids.tolist()])


def _hash_stems(cohort: Cohort) -> Array:
    stems = extract_stems(cohort.subjects.tolist())
    return np.where(stems == "", 0, hash_names(stems.ravel().tolist()).reshape(stems.shape))


def _match_cohorts(source: Cohort, target: Cohort) -> Matches:
    try:
        atlas_map = match_atlases(source.atlas, source.scans.rois, target.atlas, target.scans.rois)
    except BenchError:  # cohorts with different ROI names may still contain the same scans
        return match_scans(source.scans, target.scans)
    if atlas_map.is_same_atlas:
        return match_scans(atlas_map.map_cohort(source, target.atlas).scans, target.scans)
    if len(source) < len(target):  # the larger cohort gives the more reliable null distribution
        return match_mapped_scans(source.scans, sketch_scans(target.scans), atlas_map)
    pairs, cosines = match_mapped_scans(
        target.scans, sketch_scans(source.scans), atlas_map.invert()
    )
    return Matches(pairs[:, ::-1], cosines.T)


def _are_same_subjects(source: Cohort, target: Cohort, has_shared_id: Array) -> bool:
    """Infer from metadata whether shared IDs denote the same subjects, or raise `BenchError`."""
    source_sex, target_sex = _get_sex_by_id(source), _get_sex_by_id(target)
    common_ids = source_sex.keys() & target_sex.keys()
    mismatch_count = sum(source_sex[key] != target_sex[key] for key in common_ids)
    if mismatch_count >= max(MIN_SEX_MISMATCH_COUNT, MIN_SEX_MISMATCH_FRACTION * len(common_ids)):
        return False
    if source.built_in and target.built_in:
        return source.diagnosis == target.diagnosis  # each consortium studies one diagnosis
    if source.origin == target.origin and (source.origin or source.name == target.name):
        return True  # subsets of one cohort
    examples = format_truncated_list(sorted(set(source.subjects[has_shared_id].tolist())), 3)
    raise BenchError(
        f"{source.name} and {target.name} have subject or family IDs in common, apart from any "
        f"suffix (those of {examples}), and the data do not show whether these are the same "
        f"subjects. Set {format_option('shared_ids', 'same')}, or "
        f"{format_option('shared_ids', 'different')} if each cohort numbers its own subjects."
    )


def _get_sex_by_id(cohort: Cohort) -> dict[str, str]:
    """Return only M and F, since codes such as 1 and 2 may be reversed in another lab."""
    pairs = zip(_get_subject_ids(cohort), cohort.scans.sex, strict=True)
    return {subject_id: sex for subject_id, sex in pairs if sex in ("M", "F")}
