"""Detection of preprocessing differences between classes or sites."""

import numpy as np
import pytest
from simulated_scans import TIME_BY_ROI, write_npy_manifest

import bench
from bench import BenchError
from bench.core.warnings import DataQualityWarning
from bench.datasets.scans import compute_correlation_matrix

LABELS = np.arange(48) % 2
SITES = np.where(np.arange(48) < 24, "A", "B")


def simulate_series(seed=0, count=48, roi_count=18):
    rng = np.random.default_rng(seed)
    loadings = rng.normal(0.3, 1, (3, roi_count))
    sources, noise = (
        rng.normal(size=(count, 150, column_count)) for column_count in (3, roi_count)
    )
    return list(sources @ loadings + noise + 100)


def apply_moving_sum(series):
    return series + np.roll(series, 1, axis=0) + np.roll(series, 2, axis=0) + np.roll(series, 3, 0)


def regress_global_signal(series):
    signal = series.mean(axis=1, keepdims=True) - series.mean()
    return series - signal @ np.linalg.lstsq(signal, series - series.mean(axis=0))[0]


def compute_partial_correlations(series):
    precision = np.linalg.inv(compute_correlation_matrix(series))
    scale = np.sqrt(precision.diagonal())
    return 2 * np.eye(len(scale)) - precision / np.outer(scale, scale)


def compute_zero_diagonal_correlations(series):
    return compute_correlation_matrix(series) * (1 - np.eye(series.shape[1]))


def drop_roi(series):
    return series * (np.arange(series.shape[1]) != 3)


PEARSON = {"matrices": "pearson"}
# The pipeline of the changed group, that of the other group, and the loading options.
PIPELINES = {
    "filter": (apply_moving_sum, np.copy, TIME_BY_ROI),
    "global signal": (regress_global_signal, np.copy, TIME_BY_ROI),
    "unit": (lambda series: 10 * series, np.copy, TIME_BY_ROI),
    "mean": (lambda series: series - series.mean(axis=0), np.copy, TIME_BY_ROI),
    "coverage": (drop_roi, np.copy, TIME_BY_ROI),
    "matrix filter": (
        lambda series: compute_correlation_matrix(apply_moving_sum(series)),
        compute_correlation_matrix,
        PEARSON,
    ),
    "matrix length": (
        lambda series: compute_correlation_matrix(series[:30]),
        compute_correlation_matrix,
        PEARSON,
    ),
    "matrix global signal": (
        lambda series: compute_correlation_matrix(regress_global_signal(series)),
        compute_correlation_matrix,
        PEARSON,
    ),
    "partial": (compute_partial_correlations, compute_correlation_matrix, PEARSON),
    "fisher z": (
        lambda series: np.arctanh(compute_zero_diagonal_correlations(series)),
        compute_zero_diagonal_correlations,
        {"matrices": "fisher-z"},
    ),
}


def apply_pipelines(name, is_changed, seed=0):
    changed_pipeline, default_pipeline, options = PIPELINES[name]
    pairs = zip(simulate_series(seed), is_changed, strict=True)
    return [
        changed_pipeline(scan) if has_change else default_pipeline(scan)
        for scan, has_change in pairs
    ], options


@pytest.mark.parametrize(("seed", "name"), list(enumerate(PIPELINES)))
def test_check_processing_rejects_only_class_dependent_pipelines(seed, name):
    changed_class = seed % 2
    scans, options = apply_pipelines(name, changed_class == LABELS, seed)
    with pytest.raises(BenchError, match=r"differently processed|Pearson's r"):
        bench.make_cohort(scans, LABELS, **options)
    if name != "fisher z":  # the reader may reject any mixture with Pearson's r
        assert len(bench.make_cohort(scans, np.arange(48) // 2 % 2, **options)) == 48


@pytest.mark.parametrize(
    ("seed", "affected_count", "amplitude", "input_type"),
    [
        (0, 9, 10, "series"),
        (1, 2, 3, "series"),
        (2, 9, 3, "pearson"),
        (3, 5, 1, "pearson"),
        (4, 6, 10, "fisher-z"),
    ],
)
def test_check_processing_accepts_a_strong_local_effect(
    seed, affected_count, amplitude, input_type
):
    scans = simulate_series(seed)
    for index in np.flatnonzero(LABELS):
        signal = np.random.default_rng([seed, index]).normal(size=(150, 1))
        scans[index][:, :affected_count] += amplitude * signal
    if input_type != "series":
        scans = [
            np.arctanh(matrix) if input_type == "fisher-z" else matrix
            for matrix in map(compute_zero_diagonal_correlations, scans)
        ]
    options = TIME_BY_ROI if input_type == "series" else {"matrices": input_type}
    assert len(bench.make_cohort(scans, LABELS, **options)) == 48


@pytest.mark.parametrize("name", ["fisher z", "partial", "global signal"])
def test_check_processing_rejects_a_site_with_another_matrix_type_or_denoising(name):
    scans, options = apply_pipelines(name, SITES == "A")
    with pytest.raises(BenchError, match=r"sites look differently processed|Pearson's r"):
        bench.make_cohort(scans, LABELS, site=SITES, **options)


def test_check_processing_rejects_different_filters_only_within_a_site():
    scans, options = apply_pipelines("filter", SITES == "A")
    assert len(bench.make_cohort(scans, LABELS, site=SITES, **options)) == 48
    scans, options = apply_pipelines("filter", (SITES == "A") & LABELS)
    with pytest.raises(BenchError, match=r"autocorrelation is .* for patients at A"):
        bench.make_cohort(scans, LABELS, site=SITES, **options)


def test_assume_equal_processing_downgrades_the_error_to_a_warning():
    scans, options = apply_pipelines("filter", LABELS)
    with pytest.warns(DataQualityWarning, match="In arrays, the classes look differently"):
        bench.make_cohort(scans, LABELS, assume_equal_processing=True, **options)


@pytest.mark.parametrize(
    ("patient_file", "control_file", "message"),
    [
        ("sub-{}_desc-clean", "sub-{}_desc-raw", "desc-raw for controls and desc-clean for"),
        ("sub-{}_feature-a", "sub-{}", "no feature for controls and feature-a for"),
        ("p{}_acq-mb4", "p{}_acq-mb8", "acq-mb8 for controls"),
        ("patient-{}", "control-{}", None),
        ("sub-{}_group-ASD", "sub-{}_group-TD", None),
    ],
)
def test_check_processing_rejects_class_dependent_entities(patient_file, control_file, message):
    labels = np.where(LABELS[:20], "ASD", "TD")
    paths = [(control_file, patient_file)[LABELS[i]].format(i) + ".npy" for i in range(20)]
    manifest = write_npy_manifest(paths, simulate_series(count=20), subject=range(20), label=labels)
    if message is None:
        assert len(bench.load_cohort(manifest, positive="ASD", **TIME_BY_ROI)) == 20
    else:
        with pytest.raises(BenchError, match=message):
            bench.load_cohort(manifest, positive="ASD", **TIME_BY_ROI)
