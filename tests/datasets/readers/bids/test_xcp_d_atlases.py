"""The atlas of an XCP-D directory: its own, or the user's."""

from pathlib import Path

import numpy as np
import pytest
from derivative_writers import SPACE, read_directory, write_atlas, write_tsv, write_xcp_d
from writers import make_named_frame

from bench import BenchError
from bench.datasets.atlases.geometry import OTHER_NETWORK, get_voxel_labels

NAMES = list(make_named_frame(np.zeros((1, 6))).columns)


def write_own_atlas(directory, image_stem, names=NAMES, roi_count=6):
    """Write a table in descending order, and a label image."""
    Path(directory).mkdir(parents=True, exist_ok=True)
    table = {"index": range(6, 0, -1), "label": names[::-1], "network_label": [None, *"BBAAA"]}
    write_tsv(f"{directory}/atlas-Gordon_dseg.tsv", table)
    write_atlas(f"{directory}/{image_stem}_dseg.nii.gz", roi_count)


@pytest.mark.parametrize(
    ("directory", "image_stem"),
    [
        ("xcp_d/atlases/atlas-Gordon", f"atlas-Gordon_space-{SPACE}_res-2"),
        (f"xcp_d/sourcedata/atlases/tpl-{SPACE}", f"tpl-{SPACE}_atlas-Gordon"),
        ("xcp_d", f"space-{SPACE}_atlas-Gordon"),
    ],
)
def test_xcp_d_directory_brings_its_atlas(xcp_d_runs, directory, image_stem):
    write_own_atlas(directory, image_stem)
    atlas = read_directory(only_rois="2,4-6").atlas
    assert atlas.names == (NAMES[1], *NAMES[3:])
    assert [x for x, _, _ in atlas.centres] == [3, 9, 12, 15]
    assert atlas.networks == ("A", "B", "B", OTHER_NETWORK)


def test_xcp_d_atlas_keeps_an_roi_that_its_image_lacks(xcp_d_runs):
    write_own_atlas("xcp_d/atlases", f"atlas-Gordon_space-{SPACE}", roi_count=5)
    atlas = read_directory().atlas
    assert (len(atlas.centres), get_voxel_labels(atlas).max()) == (6, 5)


def test_xcp_d_atlas_outside_mni_space_has_only_networks(xcp_d_runs):
    write_own_atlas("xcp_d/atlases", "atlas-Gordon_space-MNIInfant")
    atlas = read_directory().atlas
    assert (atlas.centres, atlas.networks[0]) == ((), "A")


def test_xcp_d_atlas_with_other_rois_is_reported(xcp_d_runs):
    write_own_atlas("xcp_d/atlases", f"atlas-Gordon_space-{SPACE}", names=list("uvwxyz"))
    raw_cohort = read_directory()
    assert (raw_cohort.atlas.names, raw_cohort.atlas.centres) == (tuple(NAMES), ())
    assert any("does not list the ROIs" in note for note in raw_cohort.notes)


def test_xcp_d_takes_the_users_atlas_under_the_same_name(xcp_d_runs):
    write_atlas("mine.nii.gz")
    expected_name = read_directory().name
    write_xcp_d("xcp_d", "sub-00_task-rest", xcp_d_runs[0], atlas="Glasser")
    with pytest.raises(BenchError, match="`entity`: atlas=Glasser, atlas=Gordon"):
        read_directory(atlas="mine.nii.gz")
    raw_cohort = read_directory(atlas="mine.nii.gz", entity="atlas=Gordon")
    assert (raw_cohort.name, raw_cohort.atlas.centres[1][0]) == (expected_name, 3)
