"""Tests of the CNP cohort, on simulated archives and on the real data."""

import gzip
import io
import zipfile
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from abide_sources import make_tar

import bench
from bench import BenchError
from bench.datasets.builtin import cnp

SUBJECTS = ["sub-10001", "sub-10002", "sub-50001", "sub-50002"]
VOLUME_COUNTS = [64, 50, 64, 50]
ROI_COUNT = 8


def encode_array(values):
    buffer = io.BytesIO()
    np.save(buffer, values.astype(np.float32))
    return buffer.getvalue()


def encode_table(columns, separator="\t"):
    text = pd.DataFrame(columns).to_csv(
        sep=separator, index=False, na_rep="n/a", lineterminator="\n"
    )
    return text.encode()


def write_archives(files):
    """Write `files` to the two zip files in the directory source, and return their paths."""
    Path("source").mkdir(exist_ok=True)
    paths = [Path("source", name) for name in cnp.ARCHIVE_NAMES]
    with zipfile.ZipFile(paths[0], "w") as timeseries, zipfile.ZipFile(paths[1], "w") as metadata:
        for name, content in files.items():
            archive = metadata if name.startswith(("confounds/", "phenotype/")) else timeseries
            archive.writestr(name, content)
    return paths


@pytest.fixture
def source_files(monkeypatch):
    """Simulate the source's files for four subjects, and patch the expected fingerprint."""
    rng = np.random.default_rng(0)
    codes = range(ROI_COUNT, 0, -1)
    labels = np.arange(1, ROI_COUNT + 1, dtype=np.int16).reshape(2, 2, 2)
    image = nibabel.Nifti1Image(labels, np.diag([6.0, 6, 6, 1]))
    participants = {
        "participant_id": [*SUBJECTS, "sub-60001"],
        "diagnosis": ["CONTROL", "CONTROL", "SCHZ", "SCHZ", "BIPOLAR"],
        "age": [21, 22, 23, 24, 25],
        "gender": list("FMMFM"),
        "ScannerSerialNumber": [11.0, 12.0, 11.0, 12.0, None],
    }
    rois = {"label_value": codes, "label": [f"roi{code}" for code in codes], "network": "Vis"}
    files = {
        "participants.tsv": encode_table(participants),
        f"{cnp.ATLAS_STEM}.csv": encode_table(rois, ","),
        f"{cnp.ATLAS_STEM}_2mm.nii.gz": gzip.compress(image.to_bytes()),
    }
    for table, columns in cnp.SYMPTOM_SCALES.values():
        ratings = {column: [None, None, 2, 1] for column in columns}
        ratings[columns[0]] = [None, None, 3, -9999 if table == "hamilton" else None]
        files[f"phenotype/{table}.tsv"] = encode_table({"participant_id": SUBJECTS} | ratings)
    for subject, volume_count in zip(SUBJECTS, VOLUME_COUNTS, strict=True):
        confounds = {
            name: rng.normal(size=volume_count) for name in (*cnp.MOTION_COLUMNS, "WhiteMatter")
        }
        confounds["FramewiseDisplacement"] = [None] + [0.25] * (volume_count - 1)
        csf = rng.normal(size=volume_count)
        artefact = 100 * (csf + confounds["WhiteMatter"] + confounds["RotZ"] ** 2)
        series = 800 + rng.normal(size=(volume_count, ROI_COUNT)) + artefact[:, None]
        files[f"roi_raw/{subject}_schaefer100_raw.npy"] = encode_array(series)
        files[f"csf/{subject}_csf_raw.npy"] = encode_array(csf)
        files[f"confounds/{subject}_task-rest_bold_confounds.tsv"] = encode_table(confounds)
    reader = cnp.SourceReader([str(path) for path in write_archives(files)])
    fingerprint = cnp.compute_source_fingerprint(cnp.read_source_files(reader))
    monkeypatch.setattr(cnp.Cnp, "source_fingerprint", fingerprint)
    return files


def test_fetch_cnp_denoises_series_and_reads_metadata(source_files):
    cohort = bench.fetch("cnp", "source")
    scans = cohort.scans
    assert (cohort.subjects.tolist(), cohort.labels.tolist()) == (SUBJECTS, [0, 0, 1, 1])
    assert ([len(series) for series in scans.series], scans.points) == (VOLUME_COUNTS, 50)
    assert all(0.4 < series.std(axis=0).mean() < 1 for series in scans.series)
    assert (scans.site.tolist(), scans.sex.tolist()) == (["11", "12"] * 2, list("FMMF"))
    assert (scans.age.tolist(), set(scans.motion), set(scans.tr)) == ([21, 22, 23, 24], {0.25}, {2})
    assert (cohort.atlas.names[1], cohort.atlas.centres[1]) == ("roi2", (0, 0, 6))
    with pytest.raises(BenchError, match="needs quality control ratings"):
        bench.load_cohort("cnp", exclude_failed_qc=True)


def test_cnp_symptom_total_is_missing_if_any_item_is_missing(source_files):
    totals = [dict(scan.column_values) for scan in bench.fetch("cnp", "source").details]
    assert totals[2] == {"bprs": "49", "sans": "11", "saps": "9", "hamd": "35", "ymrs": "23"}
    assert [set(totals[index].values()) for index in (0, 1, 3)] == [{""}] * 3


def test_fetch_cnp_gives_same_cohort_from_every_source_layout(source_files, server, monkeypatch):
    paths = [Path("source", name) for name in cnp.ARCHIVE_NAMES]
    server.files = {path.name: path.read_bytes() for path in paths}
    monkeypatch.setattr(cnp.Cnp, "default_urls", [server.url + name for name in server.files])
    expected = bench.load_cohort("cnp").fingerprint
    assert server.requested_paths == list(cnp.ARCHIVE_NAMES)
    repository = {f"repository/data/{name}": content for name, content in server.files.items()}
    repository["repository/results/participants.tsv"] = b"unrelated\n"
    Path("repository.tar.gz").write_bytes(make_tar(repository))
    for name, content in source_files.items():
        path = Path("extracted", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.replace(b"\n", b"\r\n") if name.endswith("sv") else content)
    for source in (paths, "source", "repository.tar.gz", "extracted"):
        assert bench.fetch("cnp", source).fingerprint == expected


@pytest.mark.parametrize(
    ("name", "modify", "message"),
    [
        ("participants.tsv", lambda content: content.replace(b"SCHZ", b"CONTROL", 1), "differs"),
        ("csf/sub-10001_csf_raw.npy", lambda content: content[:-4] + bytes(4), "differs"),
        ("csf/sub-10001_csf_raw.npy", lambda content: content[:-4], "csf_raw.npy is truncated"),
        ("phenotype/sans.tsv", lambda content: content[:-3], "differs"),
    ],
)
def test_fetch_cnp_rejects_modified_file(source_files, name, modify, message):
    write_archives(source_files | {name: modify(source_files[name])})
    with pytest.raises(BenchError, match=message):
        bench.fetch("cnp", "source")
    assert not cnp.Cnp().is_ready()


def test_fetch_cnp_names_both_archives_if_one_is_missing(source_files):
    with pytest.raises(BenchError, match=r"4 scans and 0 confounds tables.*v2_metadata\.zip"):
        bench.fetch("cnp", Path("source", cnp.ARCHIVE_NAMES[0]))


def test_cnp_matches_reference(real_cohort, real_data):
    cohort = real_cohort("cnp")
    assert cohort.fingerprint == "97035a99ce5f94bf"  # part of the keys of stored fits
    assert cohort.scans.signals.shape == (172, 128, 100)
    assert pd.crosstab(cohort.scans.site, cohort.labels).to_numpy().tolist() == [
        [100, 25],
        [22, 25],
    ]
    with zipfile.ZipFile(real_data / "cnp" / cnp.ARCHIVE_NAMES[0]) as archive:
        rois = pd.read_csv(io.BytesIO(archive.read(f"{cnp.ATLAS_STEM}.csv")))
    atlas = cohort.atlas
    assert (atlas.name, list(atlas.networks)) == ("schaefer100", rois["network"].tolist())
    np.testing.assert_allclose(atlas.centres, rois[["x_mni", "y_mni", "z_mni"]], atol=2)  # 1 voxel


def test_cnp_symptom_totals_match_source_summaries(real_cohort, real_data):
    cohort = real_cohort("cnp")
    with zipfile.ZipFile(real_data / "cnp" / cnp.ARCHIVE_NAMES[1]) as archive:
        tables = {
            target: pd.read_csv(
                io.BytesIO(archive.read(f"phenotype/{table}.tsv")), sep="\t", index_col=0
            ).loc[cohort.subjects]
            for target, (table, _) in cnp.SYMPTOM_SCALES.items()
        }
    summaries = {
        "bprs": tables["bprs"].filter(regex=r"^bprs\d").sum(axis=1),
        "sans": tables["sans"].filter(regex="^global_").sum(axis=1),
        "saps": tables["saps"].filter(regex="^global_(?!inappaffect)").sum(axis=1),
        "hamd": tables["hamd"]["hamd_17"] - tables["hamd"]["hamilton16b"].clip(0).fillna(0),
        "ymrs": tables["ymrs"]["ymrs_score"],
    }
    known_counts = {}
    for target, summary in summaries.items():
        totals = np.array([float(scan.column_values[target] or "nan") for scan in cohort.details])
        is_known = ~np.isnan(totals)
        known_counts[target] = is_known.sum()
        assert totals[is_known].tolist() == summary[is_known].tolist()
    assert known_counts == {"bprs": 49, "sans": 50, "saps": 50, "hamd": 47, "ymrs": 49}
    assert np.isfinite(bench.load_cohort("cnp", target="bprs").labels).sum() == 49
