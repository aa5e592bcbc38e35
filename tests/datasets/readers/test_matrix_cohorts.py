"""Tests of cohorts of connectivity matrices: matrix types, file formats and invalid input."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from derivative_writers import SimulatedRun, write_tsv, write_xcp_d
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.io import savemat

import bench
from bench import BenchError, Scans

ROI_COUNT = 12
ROI_NAMES = [f"Area{letter}" for letter in "ABCDEFGHIJKL"]
HEADERS = [
    None,
    ROI_NAMES,
    [1001, 2001, 1002, 2002, 1003, 2003, 10, 49, 11, 50, 12, 51],
    range(ROI_COUNT),
]


def make_modular_series(seed=0, scan_count=4, timepoint_count=60, coupling=2.0):
    """Return time series with three ROI modules and a different scale per ROI."""
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(scan_count, timepoint_count, 3))[..., np.arange(ROI_COUNT) // 4]
    noise = rng.normal(size=shared.shape)
    return (noise + coupling * shared) * rng.uniform(0.5, 3, ROI_COUNT)


def compute_correlations(series):
    return np.array([np.corrcoef(scan.T) for scan in series])


def set_diagonal(matrices, value):
    return np.where(np.eye(matrices.shape[-1], dtype=bool), value, matrices)


def to_fisher_z(matrices, diagonal=0):
    return set_diagonal(np.arctanh(set_diagonal(matrices, 0)), diagonal)


def assert_connectivity_close(cohort, matrices, atol=1e-5):
    assert not cohort.scans.has_series
    np.testing.assert_allclose(cohort.scans.connectivity(), matrices, atol=atol)


PEARSON = compute_correlations(make_modular_series())
WRITERS = {
    "csv": lambda path, frame, **options: frame.to_csv(path, **options),
    "tsv": lambda path, frame, **options: frame.to_csv(path, sep="\t", na_rep="n/a", **options),
    "csv.gz": lambda path, frame, **options: frame.to_csv(path, sep=";", decimal=",", **options),
    "xlsx": lambda path, frame, **options: frame.to_excel(path, **options),
    "npy": lambda path, frame, **_: np.save(path, frame.to_numpy()),
    "npz": lambda path, frame, **_: np.savez(path, fc=frame.to_numpy(), tr=2),
    "mat": lambda path, frame, **_: savemat(path, {"FC": frame.to_numpy()}),
}


@settings(max_examples=50)
@given(
    seed=st.integers(0, 10**6),
    suffix=st.sampled_from(list(WRITERS)),
    matrix_type=st.sampled_from(["pearson", "fisher", "covariance", "upper", "lower"]),
    diagonal=st.sampled_from([1, 0, np.inf, np.nan]),
    header=st.sampled_from(HEADERS),
    has_index=st.booleans(),
    decimals=st.sampled_from([2, 8]),
)
def test_load_cohort_converts_each_matrix_type_in_each_format(
    seed, suffix, matrix_type, diagonal, header, has_index, decimals
):
    # At full rank, an infinite diagonal is inferred as Fisher z.
    assume((matrix_type, diagonal) != ("pearson", np.inf))
    series = make_modular_series(seed, scan_count=3)
    expected = compute_correlations(series)
    matrices = {
        "pearson": set_diagonal(expected, diagonal),
        "fisher": to_fisher_z(expected, diagonal),
        "covariance": np.array([np.cov(scan.T) for scan in series]),
        "upper": np.triu(to_fisher_z(expected, diagonal)),
        "lower": np.tril(expected),
    }[matrix_type].round(decimals)
    frames = [pd.DataFrame(matrix, header if has_index else None, header) for matrix in matrices]
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory) / f"{i}.{suffix}" for i in range(3)]
        for path, frame in zip(paths, frames, strict=True):
            WRITERS[suffix](path, frame, header=header is not None, index=has_index)
        manifest = {"subject": range(3), "path": paths, "label": [0, 1, 0]}
        try:
            cohort = bench.load_cohort(manifest)
        except BenchError as error:  # without a unit diagonal, a full-rank matrix is ambiguous
            assert matrix_type == "pearson" and diagonal != 1
            assert "cannot infer whether" in str(error)
            cohort = bench.load_cohort(manifest, matrices="pearson")
    assert_connectivity_close(cohort, expected, atol=max(1e-5, 10.0**-decimals))


def test_make_cohort_requires_type_of_weak_matrices_without_diagonal():
    expected = compute_correlations(make_modular_series(coupling=0.9, timepoint_count=300))
    with pytest.raises(BenchError, match=r"Pearson's r or Fisher z\. Set matrices='pearson'"):
        bench.make_cohort(to_fisher_z(expected))
    assert_connectivity_close(
        bench.make_cohort(to_fisher_z(expected), matrices="fisher-z"), expected
    )
    assert_connectivity_close(bench.make_cohort(to_fisher_z(expected, np.inf)), expected)


def test_make_cohort_infers_type_from_eigenvalues_if_no_value_exceeds_one():
    expected = compute_correlations(np.random.default_rng(0).normal(size=(4, 36, 40)))
    assert abs(to_fisher_z(expected)).max() < 1
    assert_connectivity_close(bench.make_cohort(to_fisher_z(expected)), expected)
    for diagonal in (0, np.inf):
        assert_connectivity_close(bench.make_cohort(set_diagonal(expected, diagonal)), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_make_cohort_recognizes_fisher_z_of_rounded_unit_diagonal(dtype):
    almost_one = 1 - np.finfo(dtype).epsneg * (1 + np.arange(ROI_COUNT) % 3)
    assert_connectivity_close(
        bench.make_cohort(to_fisher_z(PEARSON, np.arctanh(almost_one))), PEARSON
    )


@pytest.mark.parametrize("get_indices", [np.triu_indices, np.tril_indices])
@pytest.mark.parametrize("has_diagonal", [True, False])
def test_make_cohort_unpacks_triangle_vectors(get_indices, has_diagonal):
    offset = 0 if has_diagonal else {np.triu_indices: 1, np.tril_indices: -1}[get_indices]
    expected = compute_correlations(make_modular_series(timepoint_count=10))
    assert_connectivity_close(
        bench.make_cohort(expected[:, *get_indices(ROI_COUNT, offset)]), expected
    )


def test_make_cohort_rejects_ambiguous_triangle_vectors():
    matrices = compute_correlations(make_modular_series(coupling=0, timepoint_count=500))
    with pytest.raises(BenchError, match="the upper or the lower triangle"):
        bench.make_cohort(matrices[:, *np.triu_indices(ROI_COUNT, 1)])


def test_make_cohort_detects_and_converts_partial_correlations():
    precision = np.linalg.inv(PEARSON)
    scale = np.sqrt(precision.diagonal(axis1=1, axis2=2))
    partial = set_diagonal(-precision / scale[:, None] / scale[..., None], 1)
    with pytest.raises(BenchError, match="look like partial correlations"):
        bench.make_cohort(partial)
    assert_connectivity_close(bench.make_cohort(partial, matrices="partial"), PEARSON, atol=1e-4)


@pytest.mark.parametrize(
    ("scans", "options", "message"),
    [
        (np.where(PEARSON > 0.2, PEARSON, 0), {}, "thresholded"),
        ((PEARSON > 0.2).astype(int), {}, "binary"),
        (set_diagonal(PEARSON, np.linspace(-1, 1, ROI_COUNT)), {}, "tangent matrices"),
        ([*PEARSON[:2], *to_fisher_z(PEARSON[2:], np.inf)], {}, "some matrices contain Fisher z"),
        ([*PEARSON, make_modular_series()[0]], {}, "either series or matrices"),
        ([*make_modular_series(), PEARSON[0]], {}, "is a connectivity matrix among time series"),
        (to_fisher_z(PEARSON), {"matrices": "pearson"}, "values beyond -1 or 1"),
        (to_fisher_z(PEARSON), {"matrices": "covariance"}, "need a positive diagonal"),
        (make_modular_series(), {"matrices": "pearson"}, "matrices='pearson' has no effect"),
        (PEARSON, {"length": 10}, "`length` applies to time series"),
        (PEARSON, {"pad": True}, "`pad` applies to time series"),
        (PEARSON, {"orientation": "time-by-roi"}, "`orientation` applies to time series"),
    ],
)
def test_make_cohort_rejects_invalid_matrices_and_options(scans, options, message):
    with pytest.raises(BenchError, match=message):
        bench.make_cohort(scans, **options)


def test_make_cohort_matches_rois_by_name_on_both_axes():
    frames = [pd.DataFrame(matrix, ROI_NAMES, ROI_NAMES) for matrix in PEARSON]
    frames[1].loc["Total"] = frames[1].sum()
    frames[2] = frames[2].iloc[::-1]
    frames[3] = frames[3].iloc[::-1, ::-1]
    assert_connectivity_close(bench.make_cohort(frames), PEARSON)


def test_matrix_cohort_supports_checks_run_averaging_and_duplicate_detection():
    matrices = compute_correlations(make_modular_series(scan_count=22))
    matrices[20] = matrices[0].round(2)
    matrices[1, 3], matrices[1, :, 3] = np.nan, np.nan
    subject_ids = np.r_[:21, 2]
    cohort = bench.make_cohort(matrices, subject_ids % 2, subject=subject_ids, site=subject_ids % 2)
    np.testing.assert_allclose(cohort.scans.series[2], matrices[[2, 21]].mean(axis=0), atol=1e-6)
    report = bench.check(cohort)
    assert "21 scans, 12 ROIs, connectivity matrices" in report.summary
    findings = " ".join(report.findings["finding"])
    assert report.ok and cohort.duplicate_pairs.tolist() == [[0, 20]]
    assert "the site predicts" in findings and "ROIs count as zeros: 4" in findings


def test_scans_with_matrices_support_pickling_concatenation_and_roi_selection():
    series = Scans.of(make_modular_series(), site="A", source=[0, 0, 1, 2])
    scans = pickle.loads(pickle.dumps(series.with_matrices(PEARSON)))
    assert (scans.points, series.available_inputs - scans.available_inputs) == (0, {"series"})
    with pytest.raises(BenchError, match=r"`scans\.signals` is unavailable"):
        _ = scans.signals
    combined = Scans.concatenate([series, scans[2:]]).select_rois([3, 1]).truncate(10)
    assert combined.source.tolist() == [0, 0, 1, 2, 1, 2]
    expected = np.concatenate([PEARSON, PEARSON[2:]])[:, 3, 1]
    np.testing.assert_allclose(combined.connectivity()[:, 0, 1], expected, atol=1e-6)


def test_real_scans_give_same_predictions_as_series_matrices_and_xcp_d(real_cohort):
    adhd = real_cohort("adhd")
    indices = [np.flatnonzero(adhd.labels == label)[::20][:6] for label in (0, 1)]
    adhd = adhd[np.sort(np.concatenate(indices))]
    signals, expected = adhd.scans.signals, adhd.scans.connectivity()
    table = pd.DataFrame({"subject": adhd.subjects, "label": adhd.labels})
    np.save("series.npy", signals.transpose(0, 2, 1))
    savemat("fisher.mat", {"z": np.moveaxis(to_fisher_z(expected), 0, -1)})
    np.savez("triangles.npz", expected[:, *np.tril_indices(116, -1)])
    for subject, matrix in zip(adhd.subjects, set_diagonal(expected, 0), strict=True):
        np.save(f"sub-{subject}.npy", matrix)
    cohorts = [adhd]
    for files in ("series.npy", "triangles.npz", "fisher.mat", "{subject}.npy"):
        cohorts.append(bench.load_cohort(table, files=files))
        np.testing.assert_allclose(cohorts[-1].scans.connectivity(), expected, atol=1e-6)
    for subject, series in zip(adhd.subjects, signals, strict=True):
        write_xcp_d(
            "xcp_d", f"sub-{subject}_task-rest", SimulatedRun(series, np.zeros(len(series)))
        )
    write_tsv("xcp_d/participants.tsv", table)
    cohorts.append(bench.load_cohort("xcp_d"))
    probabilities = []
    for index, cohort in enumerate([cohorts[1], *cohorts[3:]]):
        bench.run("tangent-lr", cohort, labels=1, folds=2, seeds=1, jobs=1, results=str(index))
        probabilities.append(bench.export(str(index))["probability"])
    assert probabilities[0].std() > 0
    np.testing.assert_allclose(probabilities[1:], [probabilities[0]] * 3, atol=1e-3)
