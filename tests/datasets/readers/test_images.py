"""Tests of signal extraction from NIfTI images with an atlas, and from CIFTI files."""

import tracemalloc
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from nibabel import cifti2
from nilearn.maskers import NiftiLabelsMasker
from writers import make_named_frame, make_parcels_axis, write_ptseries

import bench
from bench import BenchError
from bench.datasets.readers import images

ROI_CODES = np.int16([10, 20, 35, 40, 50, 60])
AFFINE = np.diag([3.0, 3, 3, 1])
SIGNALS = np.random.default_rng(0).normal(size=(2, 40, 6)).astype(np.float32)
DRIFT = np.linspace(-1, 1, 40)


@pytest.fixture(autouse=True)
def write_atlas(tmp_path):
    labels = np.zeros((6, 4, 4), dtype=np.int16)
    labels[:, 1:3, 1:3] = ROI_CODES[:, None, None]
    nibabel.save(nibabel.Nifti1Image(labels, AFFINE), tmp_path / "atlas.nii.gz")


def make_manifest(paths):
    return pd.DataFrame({"subject": range(len(paths)), "path": paths, "label": [0, 1]})


def write_images(scans=SIGNALS, image_class=nibabel.Nifti1Image, time_step=1.0, unit="unknown"):
    paths = [f"{i}.nii.gz" for i in range(len(scans))]
    for path, scan in zip(paths, scans, strict=True):
        image = image_class(np.ones((1, 4, 4, 1), np.float32) * scan.T[:, None, None], AFFINE)
        image.header.set_zooms((3, 3, 3, time_step))
        image.header.set_xyzt_units("mm", unit)
        nibabel.save(image, path)
    return make_manifest(paths)


def load_with_atlas(manifest, **options):
    return bench.load_cohort(manifest, atlas="atlas.nii.gz", **options)


@pytest.mark.parametrize("image_class", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_load_cohort_extracts_roi_signals_with_atlas(image_class):
    manifest = write_images(image_class=image_class)
    with pytest.raises(BenchError, match="needs `atlas`"):
        bench.load_cohort(manifest)
    pd.DataFrame({"index": ROI_CODES, "name": list("ABCDEF")}).to_csv("names.csv", index=False)
    cohort = load_with_atlas(manifest, atlas_labels="names.csv")
    np.testing.assert_allclose(cohort.scans.signals, SIGNALS, atol=1e-5)
    assert (cohort.atlas.names, cohort.atlas.centres[2]) == (tuple("ABCDEF"), (6, 4.5, 4.5))


@pytest.mark.parametrize(
    ("time_step", "unit", "tr"),
    [
        (0.72, "sec", 0.72),
        (1, "sec", 1),
        (2500, "msec", 2.5),
        (2, "unknown", 2),
        (1, "unknown", np.nan),
        (0, "sec", np.nan),
        (2000, "sec", np.nan),
        (2, "msec", np.nan),
        (2, "hz", np.nan),
    ],
)
def test_load_cohort_reads_plausible_tr_from_header(time_step, unit, tr):
    np.testing.assert_array_equal(
        load_with_atlas(write_images(time_step=time_step, unit=unit)).scans.tr, [tr, tr]
    )


def test_tr_option_and_column_override_header():
    manifest = write_images(time_step=2, unit="sec")
    assert load_with_atlas(manifest, tr=3).scans.tr.tolist() == [3, 3]
    assert load_with_atlas(manifest.assign(tr=["1.5", ""])).scans.tr.tolist() == [1.5, 2]


def test_load_cohort_validates_and_regresses_out_confounds():
    manifest = write_images(SIGNALS + 50 * DRIFT[:, None]).assign(confounds="c.tsv")
    confounds = pd.DataFrame({"drift": DRIFT, "derivative": [np.nan] + [0.0] * 39})
    confounds.to_csv("c.tsv", sep="\t", index=False, na_rep="n/a")
    assert abs(np.corrcoef(DRIFT, load_with_atlas(manifest).scans.signals[1, :, 0])[0, 1]) < 1e-3
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 36))).add_prefix("c")
    fmriprep_table = noise[["c0", "c1", "c2"]].set_axis(["csf", "std_dvars", "dvars"], axis=1)
    for confounds, message in (
        (noise, "freedom in 40 volumes"),
        (fmriprep_table, "fMRIPrep's whole table"),
    ):
        confounds.to_csv("c.tsv", sep="\t", index=False)
        with pytest.raises(BenchError, match=message):
            load_with_atlas(manifest)


def test_signal_cache_is_reused_and_rebuilt_if_corrupt(tmp_path, monkeypatch):
    manifest = write_images(time_step=2, unit="sec")
    fingerprint = load_with_atlas(manifest).fingerprint
    for cache_path in (tmp_path / "cache/series").iterdir():
        cache_path.write_bytes(cache_path.read_bytes()[:-9])
    assert load_with_atlas(manifest).fingerprint == fingerprint
    monkeypatch.setattr(images, "_extract_signals", None)
    assert load_with_atlas(manifest).fingerprint == fingerprint


def test_load_cohort_keeps_roi_outside_field_of_view():
    signals = load_with_atlas(write_images(SIGNALS[:, :, :5])).scans.signals
    np.testing.assert_allclose(signals, SIGNALS * [1, 1, 1, 1, 1, 0], atol=1e-5)


@pytest.mark.filterwarnings("ignore:Non-finite values", "ignore:After resampling")
@pytest.mark.parametrize("dtype", [np.float32, np.int16])
@pytest.mark.parametrize("shift", [0, 1.3])
def test_read_images_matches_nilearn_masker(dtype, shift):
    voxels = 1000 + 30 * np.random.default_rng(1).normal(size=(9, 6, 6, 40))
    if dtype == np.float32:
        voxels[3, 2, 2, 7] = np.nan
    affine = nibabel.affines.from_matvec(2 * np.eye(3), [shift, 0, -shift])
    nibabel.save(nibabel.Nifti1Image(voxels, affine, dtype=dtype), "scan.nii.gz")
    pd.DataFrame({"drift": DRIFT, "square": DRIFT**2}).to_csv("c.csv", index=False)
    for confounds in (None, Path("c.csv")):
        masker = NiftiLabelsMasker("atlas.nii.gz", standardize=None, reports=False)
        expected = masker.fit_transform("scan.nii.gz", confounds=confounds)
        file = images.ImageFile(Path("scan.nii.gz"), confounds)
        (table,) = images.read_images([file], "atlas.nii.gz")
        covered_mask = ~np.isnan(table.values[0])  # the masker drops ROIs lost in resampling
        np.testing.assert_allclose(table.values[:, covered_mask], expected, rtol=1e-6)


def test_read_images_does_not_load_whole_image():
    voxels = np.ones((24, 24, 24, 300), np.float32)
    nibabel.save(nibabel.Nifti1Image(voxels, AFFINE), "long.nii.gz")
    write_images()
    images.read_images(
        [images.ImageFile(Path("0.nii.gz"))], "atlas.nii.gz"
    )  # triggers the lazy imports
    tracemalloc.start()
    (table,) = images.read_images([images.ImageFile(Path("long.nii.gz"))], "atlas.nii.gz")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table.values.shape == (300, 6)
    assert peak_bytes < voxels.nbytes / 5


def test_load_cohort_rereads_modified_atlas():
    manifest = write_images()
    load_with_atlas(manifest)
    labels = np.asarray(nibabel.load("atlas.nii.gz").dataobj)
    nibabel.save(nibabel.Nifti1Image(labels[::-1], AFFINE), "atlas.nii.gz")
    np.testing.assert_allclose(
        load_with_atlas(manifest).scans.signals, SIGNALS[:, :, ::-1], atol=1e-5
    )


def test_load_cohort_reports_truncated_image():
    manifest = write_images()
    Path("1.nii.gz").write_bytes(Path("1.nii.gz").read_bytes()[:-200])
    with pytest.raises(BenchError, match=r"1\.nii\.gz.*truncated"):
        load_with_atlas(manifest)


def test_load_cohort_reorders_coded_columns_to_atlas():
    for i, scan in enumerate(SIGNALS):
        pd.DataFrame(scan, columns=ROI_CODES).iloc[:, ::-1].to_csv(f"{i}.csv", index=False)
    assert (load_with_atlas(make_manifest(["0.csv", "1.csv"])).scans.signals == SIGNALS).all()
    for i, scan in enumerate(SIGNALS):
        pd.DataFrame(scan, columns=ROI_CODES + 1).to_csv(f"{i}.csv", index=False)
    with pytest.raises(BenchError, match="does not match the atlas"):
        load_with_atlas(make_manifest(["0.csv", "1.csv"]))


def test_load_cohort_reads_ptseries_and_rejects_other_cifti():
    paths = ["0.ptseries.nii", "1.ptseries.nii"]
    for path, scan in zip(paths, SIGNALS, strict=True):
        write_ptseries(path, scan, tr=0.8)
    cohort = bench.load_cohort(make_manifest(paths))
    assert cohort.atlas.names == tuple(make_named_frame(SIGNALS[0]).columns)
    assert cohort.scans.tr.tolist() == [0.8, 0.8]

    cifti2.Cifti2Image(np.eye(6), (make_parcels_axis("ABCDEF"),) * 2).to_filename("a.pconn.nii")
    dense_axes = (
        cifti2.SeriesAxis(0, 2, 40),
        cifti2.BrainModelAxis.from_mask(np.ones(6), "CortexLeft"),
    )
    cifti2.Cifti2Image(SIGNALS[0], dense_axes).to_filename("a.dtseries.nii")
    with pytest.raises(BenchError, match=r"(?s)not symmetric.*\n.*cifti-parcellate"):
        bench.load_cohort(make_manifest(["a.pconn.nii", "a.dtseries.nii"]))
