"""Writers of time series files in the formats of common neuroimaging tools."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from nibabel import cifti2
from scipy.io import savemat

TIME_BY_ROI, ROI_BY_TIME = "time-by-roi", "roi-by-time"


def make_named_frame(series):
    return pd.DataFrame(series, columns=[f"Region_{i}_L" for i in range(series.shape[1])])


def make_roi_codes(series):
    """Return one unevenly spaced, AAL-like code per column of `series`."""
    return [2001 + 100 * (i // 2) + i % 2 for i in range(series.shape[1])]


def make_parcels_axis(names):
    """Return a CIFTI axis with one vertex per parcel."""
    vertices = [
        cifti2.BrainModelAxis.from_surface([i], 999, "CortexLeft") for i in range(len(names))
    ]
    return cifti2.ParcelsAxis.from_brain_models(list(zip(names, vertices, strict=True)))


def make_smooth_signals(seed=0, scan_count=4, timepoint_count=30, roi_count=12, baseline=0):
    """Return temporally autocorrelated noise of shape (scans, time points, ROIs)."""
    noise = np.random.default_rng(seed).normal(size=(scan_count, timepoint_count + 2, roi_count))
    smoothed = noise[:, 2:] + noise[:, 1:-1] + noise[:, :-2]
    return (smoothed + baseline).round(4).astype(np.float32)


def write_ptseries(path, series, tr=2.0):
    parcels = make_parcels_axis(make_named_frame(series).columns)
    cifti2.Cifti2Image(series, (cifti2.SeriesAxis(0, tr, len(series)), parcels)).to_filename(path)


def write_matlab_v73(path, name, values):
    with h5py.File(path, "w", userblock_size=512) as file:
        file[name] = values.T
    _write_v73_header(path)


def write_afni(
    path, series, layout="default", statistics=("Mean",), has_labels=True, roi_names=None
):
    """Write `series` as 3dROIstats does. All `statistics` except the first are noise."""
    roi_names = roi_names or make_roi_codes(series)
    header = "".join(f"\t{statistic}_{name}  " for name in roi_names for statistic in statistics)
    header_prefixes = {
        "default": "File\tSub-brick",
        "1D": "#File\tSub-brick\n\t\t#",
        "1DR": "name\t\t",
    }
    lines = [] if layout == "quiet" else [header_prefixes[layout] + header]
    rng = np.random.default_rng(0)
    for index, volume in enumerate(series):
        sub_brick = f"{index}[?]" if has_labels else index
        row_prefixes = {
            "default": f"rest.nii.gz\t{sub_brick}",
            "1D": f"#rest.nii.gz\t{sub_brick}\n\t\t",
            "1DR": f"rest.nii.gz_{sub_brick}\t\t",
            "quiet": "",
        }
        values = [[value, *rng.random(len(statistics) - 1)] for value in volume]
        lines.append(row_prefixes[layout] + "".join(f"\t{value}" for value in np.ravel(values)))
    path.write_text("\n".join(lines) + "\n")


def _write_v73_header(path):
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def _make_conn_signals(series):
    """Return CONN's `data` by name, including its tissue signals and covariates."""
    noise = np.random.default_rng(0).normal(size=(len(series), 16))
    signals = {"Grey Matter": noise[:, :1], "White Matter": noise, "CSF": noise}
    for name, column in make_named_frame(series).items():
        signals[name] = column.to_numpy(float)[:, None]
    return signals | {"realignment": noise[:, :6], "Effect of rest": noise[:, :1]}


def _write_conn(path, series):
    signals = _make_conn_signals(series)
    names, data = np.empty((2, 1, len(signals)), dtype=object)
    for i, (name, values) in enumerate(signals.items()):
        names[0, i], data[0, i] = name, values
    savemat(path, {"names": names, "data": data, "data_sessions": np.ones((len(series), 1))})


def _write_conn_v73(path, series):
    with h5py.File(path, "w", userblock_size=512) as file:
        names, data = [], []
        for i, (name, values) in enumerate(_make_conn_signals(series).items()):
            text = file.create_dataset(f"#refs#/n{i}", data=np.uint16([[ord(c)] for c in name]))
            text.attrs["MATLAB_class"] = np.bytes_("char")
            names.append([text.ref])
            data.append([file.create_dataset(f"#refs#/d{i}", data=values.T).ref])
        file.create_dataset("names", data=names, dtype=h5py.ref_dtype)
        file.create_dataset("data", data=data, dtype=h5py.ref_dtype)
    _write_v73_header(path)


def _write_cpac(path, series):
    pd.DataFrame(series.T, make_roi_codes(series)).to_csv(path, index_label="node/volume")


def _write_pcp(path, series):
    header = "\t".join(f"#{code}" for code in make_roi_codes(series))
    np.savetxt(path, series, delimiter="\t", header=header, comments="")


def _make_csv_writer(transpose=False, **csv_options):
    def write_csv(path, series):
        frame = make_named_frame(series)
        (frame.T if transpose else frame).to_csv(path, **csv_options)

    return write_csv


# Each format's suffix, its writer, and the `orientation` option if it has no labels that imply one.
FORMATS = {
    "csv": ("csv", _make_csv_writer(index=False), None),
    "csv-indexed": ("csv", _make_csv_writer(), None),
    "csv-numbered": ("csv", lambda path, series: pd.DataFrame(series).to_csv(path), TIME_BY_ROI),
    "csv-german": ("csv", _make_csv_writer(sep=";", decimal=","), None),
    "csv-roi-rows": ("csv", _make_csv_writer(transpose=True), None),
    "csv-roi-rows-unlabelled": (
        "csv",
        lambda path, series: np.savetxt(path, series.T, delimiter=","),
        ROI_BY_TIME,
    ),
    "cpac": ("csv", _write_cpac, None),
    "xcp-d": ("tsv", _make_csv_writer(sep="\t", index=False, na_rep="n/a"), None),
    "tsv-roi-rows": ("tsv", _make_csv_writer(transpose=True, sep="\t", header=False), None),
    "r": ("txt", _make_csv_writer(sep=" ", index_label=False, quoting=2), None),
    "gretna": ("txt", lambda path, series: np.savetxt(path, series, "%18.9e"), TIME_BY_ROI),
    "text-roi-rows": ("txt", lambda path, series: np.savetxt(path, series.T), ROI_BY_TIME),
    "afni": ("1D", write_afni, None),
    "afni-1d": ("1D", lambda path, series: write_afni(path, series, "1D"), None),
    "afni-1dr": ("1D", lambda path, series: write_afni(path, series, "1DR"), None),
    "excel-utf-16": ("txt", _make_csv_writer(sep="\t", encoding="utf-16"), None),
    "conn": ("mat", _write_conn, None),
    "conn-7.3": ("mat", _write_conn_v73, None),
    "cifti": ("ptseries.nii", write_ptseries, None),
    "pcp": ("1D", _write_pcp, None),
    "npy": ("npy", np.save, TIME_BY_ROI),
    "npy-roi-rows": ("npy", lambda path, series: np.save(path, series.T), ROI_BY_TIME),
    "dpabi": (
        "mat",
        lambda path, series: savemat(path, {"ROISignals": series.astype(float), "TR": 2}),
        None,
    ),
    "dpabi-7.3": ("mat", lambda path, series: write_matlab_v73(path, "ROISignals", series), None),
    "mat-roi-rows": ("mat", lambda path, series: savemat(path, {"tc": series.T}), ROI_BY_TIME),
    "mat-7.3-roi-rows": (
        "mat",
        lambda path, series: write_matlab_v73(path, "tc", series.T),
        ROI_BY_TIME,
    ),
}


def write_cohort(directory, records, file_format="csv", columns=()):
    """Write `records` and their manifest. Return its path, and the options that load it."""
    suffix, write_scan, orientation = FORMATS[file_format]
    (directory / "scans").mkdir(parents=True, exist_ok=True)
    rows = []
    for record in records:
        path = f"scans/{record.subject}.{suffix}"
        write_scan(directory / path, record.series)
        phenotypes = {name: getattr(record, name) for name in ("subject", "label", *columns)}
        rows.append({"path": path} | phenotypes)
    pd.DataFrame(rows).to_csv(directory / "participants.tsv", sep="\t", index=False)
    return directory / "participants.tsv", {"orientation": orientation}


def write_scans(scans, write_scan, suffix="csv", directory="."):
    """Write each of `scans` with `write_scan`, and return their manifest as a DataFrame."""
    paths = [Path(directory, f"{index}.{suffix}") for index in range(len(scans))]
    for path, scan in zip(paths, scans, strict=True):
        write_scan(path, scan)
    indices = np.arange(len(scans))
    return pd.DataFrame({"subject": indices, "path": paths, "label": indices % 2})


def write_frames(frames):
    """Write each of `frames` as a CSV file with a header, and return their manifest."""
    return write_scans(frames, lambda path, frame: frame.to_csv(path, index=False))
