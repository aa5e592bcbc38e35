"""One simulated population, parcellated by two different atlases."""

from dataclasses import replace
from functools import cache

import nibabel
import numpy as np

import bench
from bench.datasets.atlases.definitions import extract_atlas

GRID = np.indices((6, 4, 4))  # cells of 12 mm
CELL_LABELS = {
    "fine": np.ravel_multi_index((GRID[0], GRID[1], GRID[2] // 2), (6, 4, 2)) + 1,
    "coarse": np.ravel_multi_index((GRID[0] // 2, GRID[1], GRID[2]), (3, 4, 4))[::-1] % 47 + 1,
}
SUBJECT_COUNT, TIMEPOINT_COUNT = 200, 80


@cache
def make_atlas(name, offset_mm=0):
    affine = np.diag([12.0, 12, 12, 1])
    affine[:3, 3] = -29 + offset_mm
    return extract_atlas(nibabel.Nifti1Image(CELL_LABELS[name].astype(np.int16), affine))


@cache
def simulate_cells():
    """Return subjects × time × cells. In patients, two distant blocks share a weak signal."""
    rng, labels = np.random.default_rng(0), np.arange(SUBJECT_COUNT) % 2
    signals = rng.normal(size=(SUBJECT_COUNT, TIMEPOINT_COUNT, GRID[0].size))
    is_affected = ((GRID[0] < 2) & (GRID[1] == 0) | (GRID[0] > 3) & (GRID[1] == 3)).ravel()
    shared = rng.normal(size=(SUBJECT_COUNT, TIMEPOINT_COUNT, 1))
    return signals + 0.19 * labels[:, None, None] * shared * is_affected, labels


def make_parcellated_cohort(atlas_name, indices, name, id_prefix="s"):
    signals, labels = simulate_cells()
    cells = CELL_LABELS[atlas_name].ravel()
    series = signals[indices] @ (cells[:, None] == np.unique(cells))
    subjects = [f"{id_prefix}{index}" for index in np.arange(SUBJECT_COUNT)[indices]]
    options = {"subject": subjects, "tr": 2.0, "orientation": "time-by-roi", "quiet": True}
    cohort = bench.make_cohort(series, labels[indices], name=name, **options)
    return replace(cohort, atlas=make_atlas(atlas_name))
