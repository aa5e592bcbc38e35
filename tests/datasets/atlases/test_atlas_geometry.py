"""Centres, voxels and networks of a cohort's ROIs, in column order."""

import numpy as np
import pytest
from named_atlases import (
    SCHAEFER_CENTRES,
    SCHAEFER_NAMES,
    import_schaefer,
    import_yeo,
    make_headed_cohort,
    write_label_image,
)
from writers import write_scans

import bench
from bench.datasets.atlases.catalogue import AAL, NAMED_ATLASES, YEO_NETWORKS
from bench.datasets.atlases.definitions import match_rois
from bench.datasets.atlases.geometry import (
    OTHER_NETWORK,
    get_voxel_labels,
    has_geometry,
    resolve_geometry,
    resolve_networks,
)
from bench.datasets.cohort import Atlas
from bench.datasets.readers.atlas_files import read_atlas

PERMUTATION = np.random.default_rng(0).permutation(100)
HEADERS = {
    "names": SCHAEFER_NAMES,
    "names without prefix": [name.removeprefix("7Networks_") for name in SCHAEFER_NAMES],
    "codes": [str(code) for code in range(1, 101)],
}


def assert_rois(atlas, indices):
    """Assert that `atlas` has the centres and voxels of Schaefer's ROIs at `indices`."""
    resolved, complete = resolve_geometry(atlas), bench.fetch_atlas("schaefer100")
    np.testing.assert_allclose(resolved.centres, SCHAEFER_CENTRES[indices])
    expected = get_voxel_labels(complete)
    actual = np.append(0, np.add(indices, 1))[get_voxel_labels(resolved)]
    np.testing.assert_equal(actual, expected * np.isin(expected - 1, indices))


@pytest.mark.parametrize("header", HEADERS.values(), ids=HEADERS)
@pytest.mark.parametrize("indices", [np.arange(100), PERMUTATION, PERMUTATION[:90]])
def test_resolve_geometry_follows_the_columns_and_changes_no_key(header, indices):
    columns = [header[index] for index in indices]
    cohort = make_headed_cohort(columns, atlas="schaefer100")
    assert cohort.fingerprint == make_headed_cohort(columns).fingerprint
    import_schaefer()
    assert_rois(cohort.atlas, indices)
    expected = [SCHAEFER_NAMES[index].split("_")[2] for index in indices]
    assert list(resolve_networks(cohort.atlas)) == expected


@pytest.mark.parametrize("atlas", ["schaefer100", "schaefer100.nii.gz"])
def test_resolve_geometry_follows_only_rois(atlas):
    import_schaefer()
    manifest = write_scans(np.random.default_rng(0).normal(size=(4, 30, 100)), np.save, "npy")
    cohort = bench.load_cohort(manifest, atlas=atlas, only_rois="3-10,99")
    assert_rois(cohort.atlas, [*range(2, 10), 98])


def test_resolve_geometry_rejects_unknown_schaefer_names():
    import_schaefer()
    atlas = make_headed_cohort(
        [*SCHAEFER_NAMES[:50], "7Networks_RH_Vis_77"], atlas="schaefer100"
    ).atlas
    with pytest.raises(bench.BenchError, match="other ROIs than expected: 7Networks_RH_Vis_77"):
        resolve_geometry(atlas)


@pytest.mark.parametrize(
    ("header", "atlas", "message"),
    [
        (
            [f"ROI_{n}" for n in range(1, 117)],
            "cc200",
            "cc200 has 200 ROIs, but the scans have 116",
        ),
        (SCHAEFER_NAMES, "schaefer200", "has 200 ROIs, but the scans have 100"),
        (SCHAEFER_NAMES, "schaefer100-17", "their atlas is schaefer100, not schaefer100-17"),
        (AAL.codes[:100], "schaefer100", "2001 is an ROI of aal"),
        ([f"LH_Vis_{n}" for n in range(200)], "cc200", "is an ROI of Schaefer"),
        (["Typo", *AAL.names[:0:-1]], "aal", "at other positions"),
        (AAL.names, "all", "aal"),
    ],
)
def test_named_atlas_rejects_other_columns(header, atlas, message):
    with pytest.raises(bench.BenchError, match=message):
        make_headed_cohort(header, atlas=atlas)


@pytest.mark.parametrize("header", [AAL.codes, AAL.names[:90], AAL.codes[::-1]])
def test_header_identifies_aal(header):
    atlas = make_headed_cohort(header).atlas
    assert atlas.name == "aal"
    assert header in (atlas.codes, atlas.names)
    assert atlas.names[atlas.codes.index("2002")] == "Precentral_R"


def test_match_rois_distinguishes_atlases_of_equal_size_without_a_download():
    cc200, schaefer200 = (NAMED_ATLASES[name].to_atlas() for name in ("cc200", "schaefer200"))
    with pytest.raises(bench.BenchError, match="is on cc200, not schaefer200"):
        match_rois(cc200, 200, schaefer200, 200)
    image = read_atlas(write_label_image())
    assert match_rois(image, 100, read_atlas("schaefer100"), 100) == list(range(100))
    with pytest.raises(bench.BenchError, match="ROI 100 lies 46 mm"):
        match_rois(image, 100, read_atlas("schaefer100-17"), 100)


def test_match_rois_orders_schaefer_names_against_codes():
    import_schaefer()
    permuted = make_headed_cohort(
        [SCHAEFER_NAMES[i] for i in PERMUTATION], atlas="schaefer100"
    ).atlas
    assert match_rois(read_atlas("schaefer100"), 100, permuted, 100) == PERMUTATION.tolist()


def test_resolve_networks_uses_yeo_by_overlap():
    assert resolve_networks(Atlas(names=("a", "b"))) == ()
    assert resolve_networks(Atlas(centres=((0, 0, 0),)), download=False) == ()
    atlas = Atlas(centres=(*import_yeo(), (60, -90, -50)))
    assert resolve_networks(atlas, download=False) == (*YEO_NETWORKS, OTHER_NETWORK)


def test_sphere_atlases_need_no_download():
    power, dosenbach = (resolve_geometry(read_atlas(name)) for name in ("power", "dosenbach160"))
    assert (len(power.centres), power.centres[0], power.voxels) == (264, (-25, -98, -12), "")
    assert (dosenbach.names[0], resolve_networks(dosenbach)[0]) == ("vmPFC 1", "default")
    assert not has_geometry(Atlas(codes=power.codes))
