"""Detection of duplicate scans within a cohort, between cohorts, or against a stored model.

The evidence is equal hashes, copied values (`copies`), or similar connectivity (`fingerprinting`).
A stored model has no signals, so it keeps a sketch with a reduced form of all three.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bench.core.arrays import Array
from bench.core.hashing import compute_hash
from bench.datasets.identity import fingerprinting
from bench.datasets.identity.copies import compute_window_keys, find_copies
from bench.datasets.links import NO_PAIRS, find_connected_components, find_equal_pairs
from bench.datasets.raw_cohort import Record
from bench.datasets.scans import Scans

type Sketch = Mapping[str, Array]

# All pairs in a cohort are compared, so the profiles of large cohorts use fewer ROIs.
LARGE_COHORT_SIZE, LARGE_COHORT_ROI_COUNT, SMALL_COHORT_ROI_COUNT = 2000, 40, 64
SIGN_ATTENUATION = float(np.sqrt(2 / np.pi))  # the cosine of a normal vector with its own signs
SKETCH_KEY_COUNT, MIN_SKETCH_KEY_MATCHES = 32, 4
NO_KEY = -1


class Matches(NamedTuple):
    """The result of comparing scans with a reference."""

    pairs: Array  # pairs × 2: the index of a scan, and the index of its match in the reference
    cosines: Array  # scans × reference scans; zeros if their ROIs differ


def mark_duplicates(
    records: Sequence[Record], use_fingerprints: bool, allow_noise: bool = True
) -> None:
    """Append a common hash to the `copy_marks` of each set of duplicate `records`.

    With `use_fingerprints`, scans with similar connectivity and different subject IDs count as
    duplicates too. The marks keep the scans in one fold, also in a subset and after joining runs.
    """
    if len(records) < 2:
        return
    values, are_series = [record.values for record in records], records[0].series is not None
    edge_lists = [find_copies(values, are_series, allow_noise)]
    if use_fingerprints:
        max_roi_count = (
            LARGE_COHORT_ROI_COUNT if len(records) > LARGE_COHORT_SIZE else SMALL_COHORT_ROI_COUNT
        )
        roi_indices = fingerprinting.select_evenly(values[0].shape[1], max_roi_count)
        profiles = fingerprinting.compute_profiles(values, are_series, roi_indices)
        pairs = fingerprinting.find_similar_within(fingerprinting.compute_deviations(profiles))
        first_ids, second_ids = np.array([record.normalized_subject_id for record in records])[
            pairs
        ].T
        edge_lists.append(pairs[first_ids != second_ids])
    original_indices = find_connected_components(len(records), *edge_lists)
    for index in np.flatnonzero(np.bincount(original_indices)[original_indices] > 1).tolist():
        mark = compute_hash(values[original_indices[index]].tobytes())
        records[index].copy_marks = (*records[index].copy_marks, mark)


def match_scans(scans: Scans, reference: Scans | Sketch) -> Matches:
    """Find the matches of `scans` in `reference`, which must have the same ROI order."""
    if isinstance(reference, Scans) and scans.rois != reference.rois:
        return Matches(NO_PAIRS, np.zeros((len(scans), len(reference)), np.float32))
    profiles = fingerprinting.compute_profiles(scans.series, scans.has_series)
    if isinstance(reference, Scans):
        combined = Scans.concatenate([scans, reference])
        groups = find_connected_components(
            len(combined),
            find_equal_pairs(combined.ids),
            find_copies(combined.series, combined.has_series),
        )
        copy_pairs = np.argwhere(groups[: len(scans), None] == groups[len(scans) :])
        reference_profiles = fingerprinting.compute_profiles(reference.series, reference.has_series)
        if len(profiles) > len(reference_profiles):  # the larger cohort has the more reliable mean
            cosines = _compute_cosines(reference_profiles, *_summarize_profiles(profiles)).T
        else:
            cosines = _compute_cosines(profiles, *_summarize_profiles(reference_profiles))
        attenuation = 1.0
    else:
        is_equal = hash_names(scans.ids.tolist())[:, None] == reference["scans"]
        copy_pairs = np.argwhere(is_equal | _match_sketch_keys(scans, reference))
        cosines = _compute_cosines(profiles, reference["mean"], unpack_deviations(reference))
        attenuation = SIGN_ATTENUATION
    similar_pairs = fingerprinting.find_similar_between(cosines, profiles.shape[1], attenuation)
    return Matches(np.concatenate([copy_pairs, similar_pairs]), cosines)


def sketch_scans(scans: Scans) -> dict[str, Array]:
    """Return a reference for `match_scans`, from which the signals cannot be recovered."""
    mean, deviations = _summarize_profiles(
        fingerprinting.compute_profiles(scans.series, scans.has_series)
    )
    sketch = {
        "scans": hash_names(scans.ids.tolist()),
        "mean": mean,
        "signs": np.packbits(deviations > 0, axis=1),
    }
    if scans.has_series:
        sketch["keys"] = np.full((len(scans), SKETCH_KEY_COUNT), NO_KEY)
        for row, series in zip(sketch["keys"], scans.series, strict=True):
            keys = _hash_window_keys(series)[:SKETCH_KEY_COUNT]
            row[: len(keys)] = keys
    return sketch


def unpack_deviations(sketch: Sketch) -> Array:
    """Return the signs of the sketched profile deviations as unit vectors, scans × connections."""
    signs = np.unpackbits(sketch["signs"], axis=1, count=len(sketch["mean"]))
    return fingerprinting.normalize_rows(2 * signs.astype(np.float32) - 1)


def hash_names(names: Iterable[str]) -> Array:
    """Return a 60-bit hash of each of `names`."""
    return np.array([int(compute_hash(name)[:15], 16) for name in names], dtype=np.int64)


def _summarize_profiles(profiles: Array) -> tuple[Array, Array]:
    return profiles.mean(axis=0), fingerprinting.compute_deviations(profiles)


def _compute_cosines(profiles: Array, reference_mean: Array, reference_deviations: Array) -> Array:
    return np.asarray(
        fingerprinting.compute_deviations(profiles, reference_mean) @ reference_deviations.T
    )


def _hash_window_keys(series: Array) -> Array:
    """Return the distinct keys, rehashed and sorted, so that any prefix is a random sample."""
    return np.unique(compute_window_keys(series) * np.uint32(0x9E3779B1) + np.uint32(0x7F4A7C15))


def _match_sketch_keys(scans: Scans, sketch: Sketch) -> Array:
    """Return a match mask, scans × sketched scans. Matrices and older sketches have no keys."""
    counts = np.zeros((len(scans), len(sketch["scans"])), np.int16)
    if scans.has_series and "keys" in sketch:
        for row, series in zip(counts, scans.series, strict=True):
            row[:] = np.isin(sketch["keys"], _hash_window_keys(series)).sum(axis=1)
    # Smooth series of few ROIs have few distinct keys, and share some by chance.
    return np.asarray(counts >= MIN_SKETCH_KEY_MATCHES * (1 + counts.mean(axis=1, keepdims=True)))
