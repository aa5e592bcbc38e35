"""The map between two atlases."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from two_atlases import make_atlas, make_parcellated_cohort

from bench import BenchError
from bench.datasets.atlases.mapping import AtlasMap, match_atlases
from bench.datasets.cohort import Atlas

FINE, COARSE = make_atlas("fine"), make_atlas("coarse")


def match(source, target):
    return match_atlases(source, len(source.codes), target, len(target.codes))


def test_match_atlases_counts_shared_voxels():
    atlas_map = match(FINE, COARSE)
    assert not atlas_map.is_same_atlas
    assert atlas_map.overlap.sum() == 96 * 4**3  # each 12 mm cell holds 4³ voxels of 3 mm
    assert (atlas_map.overlap.sum(axis=1) == 2 * 4**3).all()
    assert atlas_map.describe_coverage("a", "b").startswith("48 of the 48 ROIs of a and 47 of")


def test_match_atlases_does_not_map_equal_atlases():
    assert match(FINE, FINE).is_same_atlas


def test_match_atlases_rejects_poor_coverage():
    with pytest.raises(BenchError, match="overlaps too little"):
        match(FINE, make_atlas("coarse", offset_mm=30))


def test_match_atlases_requires_geometry():
    with pytest.raises(BenchError, match="has 48 ROIs, not 47"):
        match(FINE, Atlas(codes=COARSE.codes))


def test_match_atlases_from_centres_agrees_with_images():
    from_centres = match(replace(FINE, voxels=""), COARSE).operator
    assert np.corrcoef(from_centres.ravel(), match(FINE, COARSE).operator.ravel())[0, 1] > 0.7


@given(seed=st.integers(0, 999))
def test_map_edges_is_adjoint_to_its_inverse(seed):
    """Mapping the weights forward gives the same score as mapping the features back."""
    rng = np.random.default_rng(seed)
    atlas_map = AtlasMap(rng.integers(3, size=(7, 5)))
    weights, features = rng.normal(size=21), rng.normal(size=10)
    expected = weights @ atlas_map.invert().map_edges(features)
    assert atlas_map.map_edges(weights) @ features == pytest.approx(expected)


def test_map_scans_agrees_for_series_and_matrices():
    scans = make_parcellated_cohort("fine", slice(4), "lab").scans
    atlas_map = match(FINE, COARSE)
    from_matrices = atlas_map.map_scans(scans.with_matrices(scans.connectivity()))
    np.testing.assert_allclose(
        atlas_map.map_scans(scans).connectivity(), from_matrices.connectivity(), atol=1e-5
    )
