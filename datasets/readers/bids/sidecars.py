"""Reading of a scan's TR, head motion and outlier mask from its associated files."""

import json
from collections.abc import Iterable
from math import nan

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.datasets.atlases.roi_names import strip_hashes
from bench.datasets.numeric import parse_covariate
from bench.datasets.readers.bids.layout import BidsFile
from bench.datasets.readers.formats.files import read_bytes
from bench.datasets.readers.formats.text import decode_text

DISPLACEMENT_COLUMN = "framewise_displacement"
CENSORING_COLUMN = "denoising"  # since XCP-D 26.2; it also flags the volumes between outliers


def read_tr(sidecars: Iterable[BidsFile]) -> float:
    """Return the TR in seconds from the first of `sidecars` that has one, or else NaN."""
    for sidecar in sidecars:
        try:
            fields = json.loads(read_bytes(sidecar.path))
            if "RepetitionTime" in fields:
                return parse_covariate(str(fields["RepetitionTime"]), "tr")
        except (ValueError, TypeError) as error:
            raise BenchError(f"its sidecar, {sidecar.name}: {error}") from error
    return nan


def read_mean_displacement(table: BidsFile) -> float:
    """Return the mean framewise displacement in mm over all acquired volumes.

    Missing values are ignored: fMRIPrep has none for the first volume.
    """
    values = _read_column(table, DISPLACEMENT_COLUMN)
    valid_values = values[~np.isnan(values)]
    return float(valid_values.mean()) if len(valid_values) else nan


def read_outlier_mask(table: BidsFile) -> Array:
    """Return a boolean mask of the acquired volumes that XCP-D censored."""
    flags = _read_column(table, CENSORING_COLUMN, DISPLACEMENT_COLUMN)
    if not np.isin(flags, (0, 1)).all():
        raise BenchError(f"{table.name} has values other than 0 and 1")
    return np.asarray(flags == 1)


def _read_column(table: BidsFile, *names: str) -> Array:
    """Return the first of the columns `names` that `table` has."""
    try:
        text = decode_text(read_bytes(table.path)).replace("n/a", "nan")
        header, *lines = text.splitlines() or [""]
        column_names = strip_hashes(header.rstrip().split("\t"))
        rows = list(filter(str.strip, lines))
        indices = [column_names.index(name) for name in names if name in column_names]
        if not (indices and rows):
            raise BenchError(f"has no values of {names[-1]} in a tab-separated column")
        return np.loadtxt(rows, delimiter="\t", usecols=indices[0], comments=None, ndmin=1)
    except ValueError as error:
        raise BenchError(f"{table.name}: {error}") from error
