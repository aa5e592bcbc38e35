"""Reordering of a cohort's ROIs to match an atlas."""

from dataclasses import replace

import numpy as np
import pytest
from simulated_scans import simulate_ragged_noise

from bench import BenchError, Cohort, Scans
from bench.datasets.atlases.catalogue import AAL
from bench.datasets.atlases.definitions import reorder_rois
from bench.datasets.cohort import Atlas

SERIES = simulate_ragged_noise([20, 30], roi_count=4)
CENTRES = np.arange(12.0).reshape(4, 3)
ATLAS = Atlas(AAL.names[:4], AAL.codes[:4], tuple(map(tuple, CENTRES)))
PERMUTATION = [2, 0, 3, 1]  # differs from its inverse


def make_cohort(atlas, order=(0, 1, 2, 3)):
    scans = Scans.from_series([scan.take(order, axis=1) for scan in SERIES], 20, 4)
    return Cohort("lab", scans, np.array(["a", "b"]), np.array([0, 1]), atlas)


@pytest.mark.parametrize(
    "atlas",
    [
        Atlas(names=tuple(ATLAS.names[index].upper() for index in PERMUTATION)),
        Atlas(codes=tuple(ATLAS.codes[index] for index in PERMUTATION)),
        Atlas(names=tuple(f"V{index + 1}" for index in PERMUTATION)),
    ],
    ids=["names", "codes", "default column names"],
)
def test_reorder_rois_permutes_full_series_and_matrices(atlas):
    cohort = make_cohort(atlas, PERMUTATION)
    reordered = reorder_rois(cohort, ATLAS, 4)
    assert reordered.atlas == ATLAS
    np.testing.assert_equal(reordered.scans.series, SERIES)
    matrix_cohort = replace(cohort, scans=cohort.scans.with_matrices(cohort.scans.connectivity()))
    matrices = reorder_rois(matrix_cohort, ATLAS, 4).scans.connectivity()
    np.testing.assert_allclose(matrices, [np.corrcoef(scan.T) for scan in SERIES], atol=1e-6)


@pytest.mark.parametrize("atlas", [ATLAS, Atlas()], ids=["same atlas", "no atlas"])
def test_reorder_rois_returns_a_matching_cohort_unchanged(atlas):
    cohort = make_cohort(atlas)
    assert reorder_rois(cohort, ATLAS, 4) is cohort


@pytest.mark.parametrize(
    ("actual", "expected", "roi_count", "message"),
    [
        (ATLAS, AAL, 116, "has 4 ROIs, not 116"),
        (Atlas(centres=tuple(map(tuple, np.add(CENTRES, [12, 0, 0])))), ATLAS, 4, "lie 12 mm from"),
        (Atlas(names=AAL.names[1:5]), ATLAS, 4, "other ROIs than expected: Frontal_Sup_Orb_L"),
        (Atlas(names=("V1", "V3", "V2", "V4")), Atlas(), 4, "put the columns in numeric order"),
    ],
)
def test_reorder_rois_rejects_different_rois(actual, expected, roi_count, message):
    with pytest.raises(BenchError, match=message):
        reorder_rois(make_cohort(actual), expected, roi_count)
