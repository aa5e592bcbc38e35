"""Parser of time series and connectivity matrices in MATLAB files, including DPABI's and CONN's."""

import io
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.core.options import format_option
from bench.datasets.readers.formats.tables import NumericTable, extract_table, to_float_array

# A version 7.3 file is HDF5 after a text header, which may state a different version.
HDF5_SIGNATURE, HEADER_BYTES = b"\x89HDF\r\n\x1a\n", 512
# CONN lists tissue signals and first-level covariates among the ROIs.
CONN_NUISANCE_PATTERN = re.compile(
    r"(?i)(gr[ae]y|white) ?matter|csf|realignment|scrubbing|q[ac]_.*|effect of .*"
)


def parse_matlab(content: bytes) -> NumericTable:
    """Return the table of one scan from a .mat file of any version."""
    variables = load_matlab_variables(content)
    if "ROISignals" in variables:  # DPABI's variable
        return NumericTable(to_float_array(variables["ROISignals"]), rows_are_time=True)
    if is_conn_result(variables):
        first, *others = read_conn_matrices(variables)
        if others:
            raise BenchError(
                f"contains the matrices of {1 + len(others)} subjects; pass it as "
                f"{format_option('files')}"
            )
        return first
    if _is_cell_array(variables.get("data")) and _is_cell_array(variables.get("names")):
        return _read_conn_series(variables["data"], variables["names"])
    return extract_table(variables, ", or one named ROISignals")


def load_matlab_variables(content: bytes) -> dict[str, Any]:
    """Return the arrays of a .mat file of any version, by name."""
    if not content.startswith(HDF5_SIGNATURE, HEADER_BYTES):
        from scipy.io import loadmat

        variables = loadmat(io.BytesIO(content))
        return {name: value for name, value in variables.items() if name[0] != "_"}
    import h5py

    with h5py.File(io.BytesIO(content)) as file:
        return {
            name: _read_hdf5_variable(node)
            for name, node in file.items()
            if isinstance(node, h5py.Dataset)
        }


def is_conn_result(variables: Mapping[str, Any]) -> bool:
    """Return whether `variables` are those of a CONN resultsROI file."""
    return {"Z", "names", "names2"} <= variables.keys()


def read_conn_matrices(variables: Mapping[str, Any]) -> list[NumericTable]:
    """Return each subject's square connectivity matrix from a CONN resultsROI file.

    `Z` has shape (sources, targets, subjects). Targets that are not sources are dropped.
    """
    sources, targets = _parse_names(variables["names"]), _parse_names(variables["names2"])
    columns = list(range(len(sources)))
    if targets[: len(sources)] != sources and set(sources) <= set(targets):
        columns = list(map(targets.index, sources))
    matrices = np.moveaxis(np.atleast_3d(variables["Z"]), -1, 0)
    return [NumericTable(to_float_array(matrix)[:, columns], tuple(sources)) for matrix in matrices]


def _read_hdf5_variable(dataset: Any) -> Array:
    """Read a variable of a version 7.3 file into the representation that `loadmat` uses."""
    values = np.asarray(dataset[()]).T  # HDF5 stores MATLAB arrays transposed
    if dataset.attrs.get("MATLAB_class") in (b"char", "char"):
        return np.array(["".join(map(chr, row)) for row in np.atleast_2d(values)])
    if values.dtype == object:  # a cell array stores references to its elements
        for index in np.ndindex(values.shape):
            values[index] = _read_hdf5_variable(dataset.file[values[index]])
    return values


def _is_cell_array(variable: Any) -> bool:
    return isinstance(variable, np.ndarray) and variable.dtype == object


def _parse_names(cell_array: Array) -> list[str]:
    return ["".join(cell.ravel()).strip() for cell in cell_array.ravel()]


def _read_conn_series(data_cells: Array, name_cells: Array) -> NumericTable:
    names = _parse_names(name_cells)
    if len(names) != data_cells.size:
        raise BenchError(f"has {data_cells.size} cells in `data`, but {len(names)} in `names`")
    roi_indices = [i for i, name in enumerate(names) if not CONN_NUISANCE_PATTERN.fullmatch(name)]
    # If CONN extracted several components of an ROI, the first is the mean signal.
    signals = [to_float_array(data_cells.ravel()[i])[:, 0] for i in roi_indices]
    if len({len(signal) for signal in signals}) != 1:
        raise BenchError("must contain ROIs that all have the same number of time points")
    return NumericTable(
        values=np.column_stack(signals),
        header=tuple(names[i] for i in roi_indices),
        rows_are_time=True,
        ignored_names=tuple(name for name in names if CONN_NUISANCE_PATTERN.fullmatch(name)),
    )
