"""Download, import and verification of named atlases."""

from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pytest
from named_atlases import (
    SCHAEFER_AFFINE,
    SCHAEFER_CENTRES,
    SCHAEFER_LABELS,
    SCHAEFER_NAMES,
    import_schaefer,
    make_headed_cohort,
    write_label_image,
)

import bench
from bench.datasets.atlases.catalogue import NAMED_ATLASES, find_named_atlas
from bench.datasets.atlases.definitions import load_atlas_image
from bench.datasets.atlases.geometry import has_geometry, resolve_geometry, resolve_networks


@pytest.fixture
def schaefer_server(server, monkeypatch):
    urls = (f"{server.url}image.nii.gz", f"{server.url}order.txt")
    monkeypatch.setitem(
        NAMED_ATLASES, "schaefer100", replace(NAMED_ATLASES["schaefer100"], urls=urls)
    )
    server.files["image.nii.gz"] = Path(write_label_image()).read_bytes()
    server.files["order.txt"] = "\n".join(SCHAEFER_NAMES).encode()
    return server


def is_ready(name):
    return bench.list_atlases().set_index("atlas").loc[name, "ready"]


def test_named_atlas_is_downloaded_once_and_only_for_its_geometry(schaefer_server):
    atlas = make_headed_cohort((), 100, atlas="schaefer100").atlas
    assert has_geometry(atlas)
    assert resolve_networks(atlas, download=False) == ()
    assert schaefer_server.requested_paths == []
    np.testing.assert_allclose(resolve_geometry(atlas).centres, SCHAEFER_CENTRES)
    assert resolve_networks(atlas, download=False)[49:51] == ("Default", "Vis")
    assert list(bench.fetch_atlas("schaefer100").names) == SCHAEFER_NAMES
    assert schaefer_server.requested_paths == ["image.nii.gz", "order.txt"]


def test_failed_download_names_the_import_command(schaefer_server):
    schaefer_server.files.clear()
    with pytest.raises(bench.BenchError, match=r"bench data fetch-atlas schaefer100.*404"):
        resolve_geometry(NAMED_ATLASES["schaefer100"].to_atlas())


def test_fetch_atlas_command_accepts_a_resampled_copy(command):
    affine = SCHAEFER_AFFINE @ nibabel.affines.from_matvec(np.eye(3) / 2, [-0.25] * 3)
    Path("copies").mkdir()
    labels = np.kron(SCHAEFER_LABELS, np.ones((2, 2, 2), np.float32))
    write_label_image("copies/Schaefer2018_100Parcels.nii", labels, affine)
    assert not is_ready("schaefer100")
    result = command("data fetch-atlas Schaefer100 --from copies")
    assert (result.code, result.out) == (0, "schaefer100: 100 ROIs are ready.\n")
    assert "MIT licence" in result.err
    assert is_ready("schaefer100")
    np.testing.assert_allclose(bench.fetch_atlas("schaefer100").centres, SCHAEFER_CENTRES)


@pytest.mark.parametrize(
    ("name", "labels", "message"),
    [
        ("cc200", SCHAEFER_LABELS, "has 100 ROIs, not 200"),
        ("schaefer100", 2 * SCHAEFER_LABELS, "other ROI codes, such as 102"),
        ("schaefer100-17", SCHAEFER_LABELS, "ROI 100 lies 46 mm from"),
        ("schaefer100", SCHAEFER_LABELS[[2, 1, 0, 3]], "not ordered by hemisphere"),
        ("schaefer100", SCHAEFER_LABELS / 3, "integer labels"),
        ("power", SCHAEFER_LABELS, "power needs no files"),
        ("shaefer100", SCHAEFER_LABELS, "schaefer100"),
    ],
)
def test_fetch_atlas_rejects_a_wrong_file(name, labels, message):
    with pytest.raises(bench.BenchError, match=message):
        bench.fetch_atlas(name, write_label_image("image.nii", labels))
    assert not Path("cache/atlases").exists()


def test_fetch_atlas_replaces_a_copy_without_names():
    assert bench.fetch_atlas("schaefer100", write_label_image()).names[0] == "1"
    assert import_schaefer().names[0] == SCHAEFER_NAMES[0]


def test_load_atlas_image_takes_a_name_but_no_centres():
    import_schaefer()
    np.testing.assert_equal(load_atlas_image("schaefer100").get_fdata(), SCHAEFER_LABELS)
    for source, message in (("power", "no label image"), ("rois.tsv", "is a table")):
        with pytest.raises(bench.BenchError, match=message):
            load_atlas_image(source)


def test_load_atlas_image_keeps_nilearns_aal(monkeypatch, tmp_path):
    monkeypatch.setenv("NILEARN_DATA", str(tmp_path))
    Path("aal_SPM12/aal/atlas").mkdir(parents=True)
    write_label_image("aal_SPM12/aal/atlas/AAL.nii")
    assert load_atlas_image("aal").shape == SCHAEFER_LABELS.shape


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Schaefer400_17Networks", "schaefer400-17"),
        ("schaefer-200x7", "schaefer200"),
        ("schaefer1000", "schaefer1000"),
        ("rois_ho", "ho"),
        ("Power264", "power"),
    ],
)
def test_find_named_atlas_accepts_other_spellings(text, expected):
    assert find_named_atlas(text).name == expected


def test_fetch_atlas_verifies_the_real_images(real_data):
    for name in ("aal", "cc200", "cc400", "dosenbach160", "ez", "ho", "tt", "yeo7"):
        atlas = bench.fetch_atlas(name, real_data / "atlases")
        assert len(atlas.names) == len(atlas.centres) == len(NAMED_ATLASES[name].codes)
        sides = {
            (name[-2:], x > 0) for name, (x, _, _) in zip(atlas.names, atlas.centres, strict=True)
        }
        assert sides.isdisjoint({("_L", True), ("_R", False)})
    schaefer = bench.fetch_atlas("schaefer100", real_data / "cnp/roi_package_v2_timeseries.zip")
    by_overlap = resolve_networks(replace(schaefer, names=()))
    assert np.sum(np.equal(by_overlap, resolve_networks(schaefer))) >= 95
