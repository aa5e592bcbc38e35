"""Tests of stacks, edge tables, and matrices with an ambiguous diagonal."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nibabel import cifti2
from scipy.io import savemat
from writers import make_parcels_axis, write_matlab_v73

import bench
from bench import BenchError

SCAN_COUNT, ROI_COUNT = 8, 9  # 36 edges, which is also the size of a full 6 × 6 matrix
RNG = np.random.default_rng(0)
SERIES = RNG.normal(size=(SCAN_COUNT, 200, 2)) @ RNG.normal(0, 0.6, (2, ROI_COUNT))
SERIES += RNG.normal(size=SERIES.shape)
MATRICES = np.array([np.corrcoef(series.T) for series in SERIES])
FISHER_Z = np.arctanh(MATRICES - np.eye(ROI_COUNT))
SUBJECT_IDS = [f"sub-{index + 1:02}" for index in range(SCAN_COUNT)]
TABLE = pd.DataFrame({"subject": SUBJECT_IDS, "label": np.arange(SCAN_COUNT) % 2})
ROI_NAMES = [f"Area_{letter}" for letter in "ABCDEFGHI"]


def load_matrices(files, table=TABLE, **options):
    return bench.load_cohort(table, files=files, **options).scans.connectivity()


@settings(max_examples=6)
@given(st.permutations(range(SCAN_COUNT)).filter(lambda order: order != sorted(order)))
def test_join_by_position_requires_stack_order_for_unsorted_table(order):
    shuffled = TABLE.iloc[order]
    np.save("by_id.npy", MATRICES)
    np.save("by_row.npy", MATRICES[order])
    with pytest.raises(BenchError, match=r"not sorted: .* stack_order='table'"):
        load_matrices("by_id.npy", shuffled)
    assert load_matrices("by_id.npy", shuffled, stack_order="id") == pytest.approx(MATRICES)
    assert load_matrices("by_row.npy", shuffled, stack_order="table") == pytest.approx(MATRICES)


def test_check_reports_join_by_position():
    np.save("stack.npy", MATRICES)
    assert "by position, from sub-01 to sub-08" in bench.check(TABLE, files="stack.npy").summary


def test_stack_order_is_rejected_if_unused_or_ambiguous():
    np.savez("named.npz", **dict(zip(SUBJECT_IDS, MATRICES, strict=True)))
    np.save("stack.npy", MATRICES)
    with pytest.raises(BenchError, match="has no effect"):
        load_matrices("named.npz", stack_order="id")
    with pytest.raises(BenchError, match="ambiguous"):
        load_matrices("stack.npy", TABLE.assign(subject=range(12, 4, -1)), stack_order="id")


def test_read_stack_rejects_oversized_scans_before_loading(monkeypatch):
    np.lib.format.open_memmap("stack.npy", "w+", np.uint8, (SCAN_COUNT, 50_001, 4))
    monkeypatch.delattr("bench.datasets.readers.stacks.split_stack")
    with pytest.raises(BenchError, match="50,001 × 4, and the limits"):
        load_matrices("stack.npy")


@settings(max_examples=20)
@given(
    order=st.permutations(range(SCAN_COUNT)),
    triangle=st.sampled_from([np.triu_indices(ROI_COUNT, 1), np.tril_indices(ROI_COUNT, -1)]),
    name_template=st.sampled_from(["{}throw_{}thcolumn", "ROI{}-ROI{}"]),
    subject_ids=st.sampled_from([SUBJECT_IDS, range(1, SCAN_COUNT + 1)]),
    dialect=st.sampled_from([{}, {"sep": "\t"}, {"sep": ";", "decimal": ","}]),
    index=st.booleans(),
)
def test_edge_table_is_joined_by_id(order, triangle, name_template, subject_ids, dialect, index):
    column_names = [name_template.format(*pair) for pair in zip(*triangle, strict=True)]
    edges = pd.DataFrame(MATRICES[:, *triangle], columns=column_names).assign(age=20.5)
    edges.insert(0, "participant_id", subject_ids)
    edges.iloc[order].to_csv("edges.csv", index=index, **dialect)
    assert load_matrices("edges.csv") == pytest.approx(MATRICES, abs=1e-6)


def test_edge_table_reports_unmatched_and_repeated_ids():
    edges = pd.DataFrame(MATRICES.reshape(SCAN_COUNT, -1)).add_prefix("V")
    edges.set_axis([*SUBJECT_IDS[1:], "sub-99"]).to_csv("edges.csv")
    report = bench.check(TABLE, files="edges.csv")
    assert "scans without a row: 1 (sub-99)" in report.summary
    assert "excluded: 1 scan: no usable scan in the source" in report.summary
    edges.set_axis([*SUBJECT_IDS[1:], "sub-2"]).to_csv("edges.csv")
    with pytest.raises(BenchError, match="sub-02 more than once"):
        load_matrices("edges.csv")


@pytest.mark.parametrize(("path", "save"), [("nets.txt", np.savetxt), ("nets.npy", np.save)])
def test_read_stack_reads_flattened_matrices(path, save):
    for values in (FISHER_Z, MATRICES):
        save(path, values.reshape(SCAN_COUNT, -1))
        assert load_matrices(path) == pytest.approx(MATRICES, abs=1e-6)
    save(path, 15 * FISHER_Z.reshape(SCAN_COUNT, -1))
    with pytest.raises(BenchError, match="z statistics"):
        load_matrices(path)


def test_read_stack_drops_extra_targets_of_conn_result():
    values = np.concatenate([FISHER_Z, FISHER_Z[:, :, :2]], axis=2).transpose(1, 2, 0)
    names = {"names": ROI_NAMES, "names2": [*ROI_NAMES, "CSF", "White Matter"]}
    cell_arrays = {key: np.array([value], dtype=object) for key, value in names.items()}
    savemat("r.mat", {"Z": values} | cell_arrays)
    cohort = bench.load_cohort(TABLE, files="r.mat", matrices="fisher-z")
    assert cohort.scans.connectivity() == pytest.approx(MATRICES, abs=1e-6)
    assert cohort.atlas.names == tuple(ROI_NAMES)


def test_load_cohort_reads_pconn_files_with_roi_names():
    for subject, matrix in zip(SUBJECT_IDS, MATRICES, strict=True):
        cifti2.Cifti2Image(matrix, (make_parcels_axis(ROI_NAMES),) * 2).to_filename(
            f"{subject}.pconn.nii"
        )
    cohort = bench.load_cohort(TABLE, files="{subject}.pconn.nii")
    assert cohort.scans.connectivity() == pytest.approx(MATRICES, abs=1e-6)
    assert cohort.atlas.names == tuple(ROI_NAMES)


def test_read_stack_detects_hdf5_regardless_of_header_version():
    path = Path("stack.mat")
    write_matlab_v73(path, "r", MATRICES)
    path.write_bytes(path.read_bytes().replace(b"MATLAB 7.3", b"MATLAB 7.0"))
    assert load_matrices(path) == pytest.approx(MATRICES, abs=1e-6)


def test_load_cohort_inverts_precision_matrices_only_if_declared():
    covariances = np.array([np.cov(series.T) for series in SERIES])
    np.save("covariance.npy", covariances)
    np.save("precision.npy", np.linalg.inv(covariances) * 10)
    assert load_matrices("covariance.npy") == pytest.approx(MATRICES, abs=1e-6)
    with pytest.raises(BenchError, match="matrices='precision'"):
        load_matrices("precision.npy")
    assert load_matrices("precision.npy", matrices="precision") == pytest.approx(MATRICES, abs=1e-5)


@pytest.mark.parametrize("bounds", [(0.6, 0.9), (0.1, 0.4), (0.5, 0.5)])
def test_load_cohort_requires_type_of_correlations_with_non_unit_diagonal(bounds):
    diagonals = np.random.default_rng(0).uniform(*bounds, (SCAN_COUNT, 1, ROI_COUNT))
    np.save("r.npy", np.where(np.eye(ROI_COUNT), diagonals, MATRICES))
    with pytest.raises(BenchError, match="ignore the diagonal"):
        load_matrices("r.npy")
    assert load_matrices("r.npy", matrices="pearson") == pytest.approx(MATRICES, abs=1e-6)


def test_load_cohort_does_not_infer_fisher_z_from_infinite_value():
    matrices = MATRICES.copy()
    matrices[0, 1, 2] = matrices[0, 2, 1] = np.inf
    np.save("r.npy", matrices)
    with pytest.raises(BenchError, match="are infinite"):
        load_matrices("r.npy")
