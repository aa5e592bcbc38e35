"""Validation, by connectivity, that scans have the ROIs of a reference in the same order.

Any subject's partial correlations agree with a cohort's mean, regardless of the pipeline. They do
not if the columns are permuted, come from another atlas, or contain noise.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError, format_truncated_list
from bench.datasets.cohort import Cohort
from bench.datasets.identity.fingerprinting import (
    MAX_ROIS,
    compute_profiles,
    normalize_rows,
    select_evenly,
)
from bench.datasets.scans import Scans

# Fractions of the expected agreement. A different pipeline retains about 0.75 of it.
MIN_SCAN_FRACTION, MIN_COHORT_FRACTION, SUSPECT_FRACTION = 0.25, 0.5, 0.6
MIN_DEFICIT = 4.5  # in standard deviations; with few ROIs, agreement varies widely by chance
MIN_SCAN_COUNT = 5  # for estimating the consistency of a cohort
MAX_SUSPECT_COUNT = 12
AAL_ROI_COUNT, AAL_PAIRED_COUNT = 116, 108


@dataclass(frozen=True, eq=False)
class MeanProfile:
    """The mean connectivity profile of a sample of scans."""

    mean: Array
    scan_count: int

    @classmethod
    def from_profiles(cls, profiles: Array) -> Self:
        """Average `profiles`, scans × connections."""
        return cls(profiles.mean(axis=0), len(profiles))

    @cached_property
    def centred_mean(self) -> Array:
        """The mean profile minus its offset, which is invariant to the ROI order."""
        return np.asarray(self.mean - self.mean.mean())

    @cached_property
    def consistency(self) -> float:
        """The expected correlation of one scan's profile with the population mean."""
        if self.scan_count < MIN_SCAN_COUNT:
            return 0.0
        # Profiles have unit norm, so the norm of their mean measures the shared variance.
        total_variance = max(1 - len(self.mean) * float(self.mean.mean()) ** 2, 1e-9)
        shared_variance = (
            self.scan_count * float(self.centred_mean @ self.centred_mean) / total_variance - 1
        )
        return float(np.sqrt(np.clip(shared_variance / (self.scan_count - 1), 0, 1)))

    @property
    def reliability(self) -> float:
        """The expected correlation of `mean` with the population mean."""
        signal = self.scan_count * self.consistency**2
        return float(np.sqrt(signal / (signal + 1 - self.consistency**2)))

    def compute_agreement(self, profiles: Array) -> Array:
        """Return the correlation of each of `profiles` with `mean`."""
        centred = profiles - profiles.mean(axis=1, keepdims=True)
        return np.asarray(normalize_rows(centred) @ normalize_rows(self.centred_mean))


def check_matching_cohorts(first: Cohort, second: Cohort) -> None:
    """Raise `BenchError` if the ROIs of `first` and `second` do not correspond."""
    # Either may be wrong. The built-in or else the larger cohort is the reference first, so that
    # the error names the other.
    cohorts = sorted((first, second), key=lambda cohort: (cohort.built_in, len(cohort)))
    profiles = [
        compute_profiles(cohort.scans.series, cohort.scans.has_series) for cohort in cohorts
    ]
    for checked_index, reference_index in ((0, 1), (1, 0)):
        mean = MeanProfile.from_profiles(profiles[reference_index])
        check_matching_rois(
            cohorts[checked_index], mean, cohorts[reference_index].name, profiles[checked_index]
        )


def check_matching_rois(
    cohort: Cohort, reference: MeanProfile, reference_name: str, profiles: Array | None = None
) -> None:
    """Raise `BenchError` if any scan of `cohort`, or their mean, disagrees with `reference`.

    A reference with low consistency rejects nothing. `profiles` are those of `cohort`, if they
    are already computed.
    """
    scans = cohort.scans
    if profiles is None:
        profiles = compute_profiles(scans.series, scans.has_series)
    agreement = reference.compute_agreement(profiles)
    expected = reference.consistency * reference.reliability
    null_std = np.sqrt((1 - expected**2) / profiles.shape[1])
    is_low = agreement < expected - MIN_DEFICIT * null_std
    is_rejected = is_low & (agreement < MIN_SCAN_FRACTION * expected)

    # Short scans agree less with any mean, so the cohort's own consistency sets its limit.
    cohort_consistency = MeanProfile.from_profiles(profiles).consistency
    min_mean_agreement = max(
        MIN_SCAN_FRACTION * expected,
        MIN_COHORT_FRACTION * cohort_consistency * reference.reliability,
    )
    null_std_of_mean = null_std * np.sqrt(1 / len(scans) + 1 / reference.scan_count)
    if agreement.mean() < min(min_mean_agreement, expected - MIN_DEFICIT * null_std_of_mean):
        is_rejected[:] = True

    is_suspect = is_rejected | (is_low & (agreement < SUSPECT_FRACTION * expected))
    suspect_indices = np.flatnonzero(is_suspect)[np.argsort(agreement[is_suspect])][
        :MAX_SUSPECT_COUNT
    ]
    if not len(suspect_indices):
        return
    cause = "Their columns may be in another order or of another atlas, or hold noise"
    required_agreement = np.maximum(
        agreement[suspect_indices] + MIN_DEFICIT * null_std, MIN_COHORT_FRACTION * expected
    )
    best_gain = 0.0
    for name, reordered_agreement in _compute_reordered_agreements(
        scans[suspect_indices], reference
    ):
        is_resolved = reordered_agreement > required_agreement
        gain = float((reordered_agreement - agreement[suspect_indices])[is_resolved].sum())
        is_rejected[suspect_indices[is_resolved]] = True
        if gain > best_gain:
            best_gain, cause = gain, f"They fit if one side has its ROIs {name}"
    if is_rejected.any():
        subjects = format_truncated_list(
            list(dict.fromkeys(cohort.subjects[is_rejected].tolist())), 3
        )
        raise BenchError(
            f"The connectivity of {subjects} in {cohort.name} does not fit {reference_name}: it "
            f"correlates with the reference mean at {np.median(agreement[is_rejected]):.2f}, and "
            f"{expected:.2f} is expected. {cause}. Provide the same ROIs in the same order, or "
            "exclude those scans."
        )


def _compute_reordered_agreements(
    scans: Scans, reference: MeanProfile
) -> Iterator[tuple[str, Array]]:
    """Yield the agreement of `scans` under each common permutation and its inverse."""
    sampled_indices = select_evenly(scans.rois, MAX_ROIS)
    for name, order in iter_common_permutations(scans.rois):
        for roi_indices in (order, np.argsort(order)):
            profiles = compute_profiles(
                scans.series, scans.has_series, roi_indices[sampled_indices]
            )
            yield name, reference.compute_agreement(profiles)


def iter_common_permutations(roi_count: int) -> Iterator[tuple[str, Array]]:
    """Yield a description and the indices of each reordering of ROIs that happens by mistake."""
    indices = np.arange(roi_count)
    yield "in reverse order", indices[::-1]
    paired_count = AAL_PAIRED_COUNT if roi_count == AAL_ROI_COUNT else roi_count
    for count in {paired_count, roi_count}:
        order = np.concatenate([indices[:count:2], indices[1:count:2], indices[count:]])
        yield "with one hemisphere before the other, and not alternating", order
    for start in (0, 1):
        yield "sorted as text (1, 10, 100, 2)", np.argsort((indices + start).astype(str))
    yield "shifted by one column", np.roll(indices, 1)
