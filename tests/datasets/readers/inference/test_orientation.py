"""Tests of the inference of the time axis."""

import numpy as np
import pandas as pd
import pytest
from writers import ROI_BY_TIME, TIME_BY_ROI, make_smooth_signals, write_frames, write_scans

import bench
from bench import BenchError
from bench.datasets.readers.formats.tables import NumericTable
from bench.datasets.readers.inference.orientation import infer_orientations

SIGNALS = make_smooth_signals()
RNG = np.random.default_rng(0)
WHITE_NOISE = RNG.normal(size=(4, 30, 12)).astype(np.float32)
# Adjacent pairs of ROIs share a signal, which is the second indicator of the ROI axis.
PAIRED_SIGNALS = (
    make_smooth_signals(1, 12, 60) + 1.5 * make_smooth_signals(2, 12, 60)[..., np.arange(12) // 2]
)
UNEQUAL_SIGNALS = [scan[: 30 - 3 * index] for index, scan in enumerate(SIGNALS)]


def transpose_scans(scans):
    return [scan.T for scan in scans]


def infer_from_arrays(arrays, roi_count=None):
    return infer_orientations([NumericTable(array) for array in arrays], roi_count)[0]


def load_from_source(source, arrays):
    """Load `arrays` as a cohort from separate files, from one stack, or from memory."""
    manifest = write_scans(arrays, np.save, "npy")
    if source == "files":
        return bench.load_cohort(manifest)
    if source == "stack":
        np.savez("stack.npz", *arrays)
        return bench.load_cohort(manifest.drop(columns="path"), files="stack.npz")
    return bench.make_cohort(arrays, manifest["label"])


@pytest.mark.parametrize("source", ["files", "stack", "memory"])
@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        pytest.param(SIGNALS, SIGNALS, id="equal-shapes"),
        pytest.param(WHITE_NOISE, WHITE_NOISE, id="no-indicator"),
        pytest.param(transpose_scans(SIGNALS), None, id="one-indicator"),
        pytest.param(transpose_scans(PAIRED_SIGNALS), PAIRED_SIGNALS, id="two-indicators"),
        pytest.param(UNEQUAL_SIGNALS, UNEQUAL_SIGNALS, id="unequal-lengths"),
        pytest.param(transpose_scans(UNEQUAL_SIGNALS), UNEQUAL_SIGNALS, id="unequal-transposed"),
        pytest.param([UNEQUAL_SIGNALS[0].T, *UNEQUAL_SIGNALS[1:]], UNEQUAL_SIGNALS, id="mixed"),
        pytest.param([SIGNALS[0].T[:11], *transpose_scans(SIGNALS[1:])], None, id="missing-roi"),
    ],
)
def test_orientation_is_same_for_files_stack_and_arrays(source, arrays, expected):
    if expected is None:
        with pytest.raises(BenchError, match=r"may be ROI × time.*orientation='roi-by-time'"):
            load_from_source(source, arrays)
        return
    common_length = min(map(len, expected))
    actual = load_from_source(source, arrays).scans.signals
    np.testing.assert_array_equal(actual, [scan[:common_length] for scan in expected])


def test_check_reports_assumed_and_transposed_orientation():
    summary = bench.check(write_scans(SIGNALS, np.save, "npy")).summary
    assert "read as 30 time points × 12 ROIs" in summary
    summary = bench.check(write_scans(transpose_scans(UNEQUAL_SIGNALS), np.save, "npy")).summary
    assert "transposed (4 scans)" in summary


@pytest.mark.parametrize("roi_counts", [[12, 12, 12, 11], [12, 6, 12, 6]])
def test_infer_orientations_does_not_treat_varying_roi_count_as_time(roi_counts):
    arrays = [scan[:, :count] for scan, count in zip(SIGNALS, roi_counts, strict=True)]
    assert infer_from_arrays(arrays) == [TIME_BY_ROI] * 4


def test_infer_orientations_uses_roi_count_of_labelled_table():
    scan = WHITE_NOISE[0]
    tables = [NumericTable(scan, tuple("ABCDEFGHIJKL")), NumericTable(scan.T), NumericTable(scan)]
    assert infer_orientations(tables) == ([TIME_BY_ROI, ROI_BY_TIME, TIME_BY_ROI], False)


def test_infer_orientations_orients_square_table_only_if_others_agree():
    scan, square = WHITE_NOISE[0], WHITE_NOISE[1, :12]
    assert infer_from_arrays([scan.T, square], roi_count=12) == [ROI_BY_TIME] * 2
    with pytest.raises(BenchError, match="some are square"):
        infer_from_arrays([scan, scan.T, square], roi_count=12)


def test_infer_orientations_ignores_length_that_equals_roi_count_by_chance():
    # Each scan has one non-ROI column, and the last has 11 time points.
    arrays = [*SIGNALS[:3], SIGNALS[3, :11]]
    assert infer_from_arrays(arrays, roi_count=11) == [TIME_BY_ROI] * 4


def test_infer_orientations_prefers_roi_count_to_uncertain_labels():
    header = tuple(f"img_{index}" for index in range(30))
    tables = [NumericTable(scan.T, header) for scan in WHITE_NOISE]
    assert infer_orientations(tables)[0] == [TIME_BY_ROI] * 4
    assert infer_orientations(tables, roi_count=12)[0] == [ROI_BY_TIME] * 4


@pytest.mark.parametrize("prefix", ["TP", "t", "img_", "V", "volume "])
def test_orientation_option_overrides_uncertain_labels(prefix):
    manifest = write_frames([pd.DataFrame(scan.T).add_prefix(prefix) for scan in SIGNALS])
    assert (bench.load_cohort(manifest, orientation=ROI_BY_TIME).scans.signals == SIGNALS).all()


def test_load_cohort_ignores_uncertain_labels_that_signals_contradict():
    manifest = write_frames([pd.DataFrame(scan.T).add_prefix("img_") for scan in SIGNALS])
    with pytest.raises(BenchError, match="cannot infer the orientation"):
        bench.load_cohort(manifest)
    frames = [pd.DataFrame(scan).add_prefix("T") for scan in SIGNALS]
    assert (bench.load_cohort(write_frames(frames)).scans.signals == SIGNALS).all()
    assert (bench.make_cohort(frames).scans.signals == SIGNALS).all()


def test_orientation_option_is_rejected_if_roi_names_contradict_it():
    names = [f"Area{letter}" for letter in "ABCDEFGHIJKL"]
    frames = [pd.DataFrame(scan, columns=names) for scan in SIGNALS]
    message = "time-by-roi according to its labels, which contradicts orientation='roi-by-time'"
    with pytest.raises(BenchError, match=message):
        bench.load_cohort(write_frames(frames), orientation=ROI_BY_TIME)
    with pytest.raises(BenchError, match=message):
        bench.make_cohort(frames, orientation=ROI_BY_TIME)
    assert (bench.make_cohort(transpose_scans(frames)).scans.signals == SIGNALS).all()
