"""Tests of cohort-level reading: non-ROI columns, ROI codes and ROI order."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat
from writers import (
    ROI_BY_TIME,
    TIME_BY_ROI,
    make_smooth_signals,
    write_afni,
    write_frames,
    write_scans,
)

import bench
from bench import BenchError
from bench.datasets.atlases.catalogue import AAL
from bench.datasets.atlases.definitions import reorder_rois
from bench.datasets.cohort import Atlas
from bench.datasets.options import CohortOptions
from bench.datasets.readers.manifest import read_manifest

ROI_NAMES = [f"Area{letter}" for letter in "ABCDEFGHIJKL"]
ROI_CODES = [1001, 2001, 1002, 2002, 1003, 2003, 10, 49, 11, 50, 12, 51]
HEADERS = {
    "names": ROI_NAMES,
    "codes": ROI_CODES,
    "sorted codes": sorted(ROI_CODES),
    "r": [f"V{i}" for i in range(1, 13)],
    "numbered": [f"ROI_{i}" for i in range(1, 13)],
    "none": None,
}
NON_ROI_TYPES = ["counter", "time", "time with gaps", "displacement", "translation", "empty"]
SIGNALS = make_smooth_signals()


def make_non_roi_column(column_type, length, rng):
    """Return the name and the values of a non-ROI column."""
    return {
        "counter": ("n", np.arange(1.0, length + 1)),
        "time": ("Zeit", (np.arange(length) * 0.72).round(2)),
        "time with gaps": ("onset", 2.0 * np.sort(rng.permutation(length + 5)[:length])),
        "displacement": ("framewise_displacement", np.r_[np.nan, rng.random(length - 1) / 3]),
        "translation": ("trans_x", np.r_[0, rng.normal(0, 0.05, length - 1).cumsum()]),
        "empty": ("", np.full(length, np.nan)),
    }[column_type]


def make_numbered_frames(prefix, start=1, sort_lexically=False):
    names = [f"{prefix}{i}" for i in range(start, start + 12)]
    frames = [pd.DataFrame(scan, columns=names) for scan in SIGNALS]
    return [frame[sorted(names)] for frame in frames] if sort_lexically else frames


def load_frames(frames, source, has_labels, orientation, directory):
    """Write the time × ROI `frames` in the format `source` and `orientation`, and load them."""
    is_transposed = orientation == ROI_BY_TIME
    frames = [frame.T if is_transposed else frame for frame in frames]
    if source == "memory":
        scans = frames if has_labels else [frame.to_numpy() for frame in frames]
        return bench.make_cohort(scans, orientation=orientation)

    def write_frame(path, frame):
        if source == "npy":
            np.save(path, frame.to_numpy())
        elif source == "mat":
            savemat(path, {"signals": frame.to_numpy()})
        else:
            labels = {
                "header": has_labels and not is_transposed,
                "index": has_labels and is_transposed,
            }
            frame.to_csv(path, sep={"csv": ",", "tsv": "\t"}[source], **labels)

    manifest = write_scans(frames, write_frame, source, directory)
    return bench.load_cohort(manifest, orientation=orientation)


def get_reordered_signals(cohort, atlas):
    return reorder_rois(cohort, atlas, 12).scans.signals


@settings(max_examples=70)
@given(
    seed=st.integers(0, 10**6),
    source=st.sampled_from(["csv", "tsv", "npy", "mat", "memory"]),
    orientation=st.sampled_from([TIME_BY_ROI, ROI_BY_TIME]),
    header_type=st.sampled_from(list(HEADERS)),
    roi_count=st.integers(5, 12),
    timepoint_count=st.integers(20, 40),
    baseline=st.sampled_from([0, 1000]),
    non_roi_types=st.lists(st.sampled_from(NON_ROI_TYPES), max_size=3, unique=True),
)
def test_load_cohort_recovers_signals_from_any_layout(
    seed, source, orientation, header_type, roi_count, timepoint_count, baseline, non_roi_types
):
    expected = make_smooth_signals(seed, 4, timepoint_count, roi_count, baseline)
    rng = np.random.default_rng(seed)
    has_labels = header_type != "none" and source not in ("npy", "mat")
    header = HEADERS[header_type][:roi_count] if has_labels else None
    column_indices = rng.integers(0, roi_count + 1, len(non_roi_types))
    frames = [pd.DataFrame(scan, columns=header) for scan in expected]
    for frame in frames:
        for column_type, index in zip(non_roi_types, column_indices, strict=True):
            frame.insert(int(index), *make_non_roi_column(column_type, timepoint_count, rng))
    with tempfile.TemporaryDirectory() as directory:
        cohort = load_frames(frames, source, has_labels, orientation, directory)
    np.testing.assert_array_equal(cohort.scans.signals, expected)
    assert cohort.atlas.codes == tuple(map(str, header or ()))


@pytest.mark.parametrize("baseline", [0, 5, 1000])
@pytest.mark.parametrize("decimals", [0, 1, 4])
def test_make_cohort_keeps_rois_that_resemble_non_roi_columns(baseline, decimals):
    """An ROI may drift, have integer values, start at zero, or have a name such as TR."""
    scans = (10 * make_smooth_signals(baseline + decimals, baseline=baseline)).round(decimals)
    scans[:, :, 11] += 20 * np.arange(30)
    scans[0, 0, 4] = 0
    names = ["T", "TR", "FD", "ID", "X", "Y", "CSF", "Volume", "T1", "DS", "MT", "Motor"]
    for inputs in (scans, [pd.DataFrame(scan, columns=names) for scan in scans]):
        np.testing.assert_array_equal(bench.make_cohort(inputs).scans.signals, scans)


def test_read_manifest_notes_ignored_columns_once():
    frames = [pd.DataFrame(scan, columns=ROI_NAMES) for scan in SIGNALS]
    frames = [
        frame.assign(time=2.0 * frame.index, subject="s1", run=1, AreaC=np.nan) for frame in frames
    ]
    raw_cohort = read_manifest(write_frames(frames), CohortOptions())
    assert "ignored non-ROI columns: subject, time, run (4 scans)" in raw_cohort.notes
    assert raw_cohort.atlas.names == tuple(ROI_NAMES)
    assert np.isnan(raw_cohort.records[0].series[:, 2]).all()


def test_make_cohort_keeps_unnamed_roi_missing_in_some_scans():
    scans = SIGNALS.copy()
    scans[1:, :, 5] = np.nan
    np.testing.assert_array_equal(bench.make_cohort(scans).scans.signals, np.nan_to_num(scans))
    assert bench.make_cohort(scans[1:2]).scans.rois == 12
    assert bench.make_cohort(scans[1:], roi_names=ROI_NAMES).scans.rois == 12


def test_load_cohort_drops_empty_first_column_of_quiet_3droistats():
    manifest = write_scans(SIGNALS, partial(write_afni, layout="quiet"), "1D")
    assert (bench.load_cohort(manifest, orientation=TIME_BY_ROI).scans.signals == SIGNALS).all()


@pytest.mark.parametrize("decimals", [0, 4])
@pytest.mark.parametrize("source", ["csv", "npy", "memory"])
@pytest.mark.parametrize("orientation", [TIME_BY_ROI, ROI_BY_TIME])
def test_load_cohort_reads_unsorted_first_row_as_roi_codes(decimals, source, orientation, tmp_path):
    scans = (100 * SIGNALS).round(decimals)
    frames = [pd.DataFrame(np.vstack([ROI_CODES, scan])) for scan in scans]
    frames[2] = frames[2].iloc[:, ::-1]
    cohort = load_frames(frames, source, False, orientation, tmp_path)
    np.testing.assert_array_equal(cohort.scans.signals, scans)
    assert cohort.atlas.codes == tuple(map(str, ROI_CODES))


def test_make_cohort_reads_asymmetric_square_arrays_as_series():
    scans = make_smooth_signals(timepoint_count=12, baseline=1000)
    scans[0, :, 4] = 0
    assert bench.make_cohort(scans).scans.signals.shape == (4, 12, 12)


@pytest.mark.parametrize(("prefix", "start"), [("V", 1), ("X", 1), ("ROI_", 1), ("", 0), ("", 7)])
def test_numbered_columns_are_matched_by_number(prefix, start):
    numeric_frames = make_numbered_frames(prefix, start)
    lexical_frames = make_numbered_frames(prefix, start, sort_lexically=True)
    manifest = write_frames(numeric_frames[:3] + lexical_frames[3:])
    mixed = bench.load_cohort(manifest, orientation=TIME_BY_ROI)
    assert (mixed.scans.signals == SIGNALS).all()
    lexical = bench.load_cohort(write_frames(lexical_frames), orientation=TIME_BY_ROI)
    assert (lexical.scans.signals == [frame.to_numpy() for frame in lexical_frames]).all()
    assert (get_reordered_signals(lexical, mixed.atlas) == SIGNALS).all()
    assert (get_reordered_signals(mixed, lexical.atlas) == lexical.scans.signals).all()
    # A model without ROI labels may have been trained on files in either order.
    assert (get_reordered_signals(mixed, Atlas()) == SIGNALS).all()
    with pytest.raises(BenchError, match="numeric order"):
        get_reordered_signals(lexical, Atlas())


def test_reorder_rois_maps_column_numbers_to_named_atlas():
    cohort = bench.make_cohort(make_numbered_frames("V", sort_lexically=True))
    atlas = Atlas(AAL.names[:12], AAL.codes[:12])
    assert (get_reordered_signals(cohort, atlas) == SIGNALS).all()


@pytest.mark.parametrize(
    "other_rois", [[*range(1, 12), 13], range(2, 14), range(21, 33), ROI_NAMES]
)
def test_load_cohort_rejects_file_with_different_rois(other_rois):
    manifest = write_scans(SIGNALS, partial(write_afni, roi_names=range(1, 13)), "1D")
    cohort = bench.load_cohort(manifest)
    write_afni(Path("3.1D"), SIGNALS[3], roi_names=other_rois)
    with pytest.raises(BenchError, match=r"3\.1D.*names other ROIs"):
        bench.load_cohort(manifest)
    if other_rois != ROI_NAMES:
        relabelled = replace(cohort, atlas=Atlas(codes=tuple(map(str, other_rois))))
        with pytest.raises(BenchError, match="names other ROIs"):
            get_reordered_signals(relabelled, cohort.atlas)
