"""On-disk cache of fetched cohorts and extracted time series."""

import json
import os
import zipfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.core.files import open_atomic
from bench.datasets.cohort import Atlas
from bench.datasets.exclusions import Exclusion, Reason
from bench.datasets.paths import expand_user_path
from bench.datasets.raw_cohort import RawCohort, Record


def get_cache_directory() -> Path:
    """Return the directory in BENCH_DATA, or the user's cache directory if it is unset."""
    directory = os.environ.get("BENCH_DATA") or platformdirs.user_cache_dir("fenet-bench")
    return expand_user_path(directory)


def save_arrays(path: Path, **arrays: Any) -> None:
    """Write `arrays` to an .npz file atomically."""
    with open_atomic(path) as file:
        np.savez(file, **arrays)


def load_arrays(path: Path) -> dict[str, Array]:
    """Read a file written by `save_arrays`. Raise `BenchError` if it is corrupt."""
    try:  # a ZIP archive has a checksum for each member
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return dict(archive)
    except (zipfile.BadZipFile, ValueError, EOFError, OSError, NotImplementedError) as error:
        raise BenchError(f"The cached file {path} is corrupt ({error}).") from error


def save_raw_cohort(path: Path, raw_cohort: RawCohort) -> None:
    """Write the time series of `raw_cohort` as one array, and its other fields as JSON."""
    records = raw_cohort.records
    without_series = replace(
        raw_cohort, records=[replace(record, series=None) for record in records]
    )
    metadata = asdict(without_series)
    for record in metadata["records"]:
        if exclusion := record["excluded"]:
            exclusion["reason"] = exclusion["reason"].name
    del metadata["target"]  # it is set when the cohort is loaded
    save_arrays(
        path,
        description=np.frombuffer(json.dumps(metadata).encode(), np.uint8),
        points=np.array([record.timepoint_count for record in records]),
        series=np.concatenate([record.series for record in records if record.series is not None]),
    )


def load_raw_cohort(path: Path) -> RawCohort:
    """Read a file written by `save_raw_cohort`. Fields that the file lacks get their defaults."""
    arrays = load_arrays(path)
    metadata = json.loads(arrays["description"].tobytes())
    series_by_record = np.split(arrays["series"], np.cumsum(arrays["points"])[:-1])
    records = [
        Record(
            **record
            | {
                "series": series if len(series) else None,
                "excluded": _load_exclusion(record["excluded"]),
            }
        )
        for record, series in zip(metadata["records"], series_by_record, strict=True)
    ]
    metadata.pop("cut_series", None)  # an obsolete field, always false where it is present
    return RawCohort(**metadata | {"records": records, "atlas": Atlas.from_json(metadata["atlas"])})


def _load_exclusion(stored: dict[str, str] | str | None) -> Exclusion | None:
    if isinstance(stored, dict):
        return Exclusion(Reason[stored["reason"]], stored["detail"])
    # Earlier releases cached only the text, and only for scans that the source lacks.
    return Exclusion(Reason.UNAVAILABLE, stored) if stored else None
