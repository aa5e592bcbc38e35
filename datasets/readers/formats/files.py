"""Size-limited reading of raw, gzip, NumPy and Excel files."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.datasets.limits import MAX_FILE_BYTES

FILE_SIZE_ERROR = f"is larger than the limit of {MAX_FILE_BYTES >> 20} MiB"
PICKLE_ERROR = (
    "contains pickled Python objects, such as a dictionary, and is not loaded because a pickle can "
    "execute arbitrary code. If you trust the file, save its array alone: "
    "data = np.load(FILE, allow_pickle=True).item(); np.save('scans.npy', data['timeseires']), "
    "with the key that your file uses"
)


def read_bytes(path: Path) -> bytes:
    """Return the content of `path`, or raise `BenchError` if it exceeds `MAX_FILE_BYTES`."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BenchError(FILE_SIZE_ERROR)
        return path.read_bytes()
    except FileNotFoundError:
        raise BenchError("the file is missing") from None
    except OSError as error:
        raise BenchError(f"cannot be read: {error.strerror}") from error


def decompress_gzip(content: bytes) -> bytes:
    """Decompress `content`, or raise `BenchError` if the result exceeds `MAX_FILE_BYTES`."""
    try:
        with gzip.open(io.BytesIO(content)) as file:
            decompressed = file.read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise BenchError(f"is truncated, or not a .gz file ({error})") from error
    if len(decompressed) > MAX_FILE_BYTES:
        raise BenchError(FILE_SIZE_ERROR)
    return decompressed


@contextmanager
def wrap_errors(suffix: str) -> Iterator[None]:
    """Convert a library's exception on a binary file of type `suffix` to a `BenchError`."""
    try:
        yield
    except BenchError:
        raise
    except Exception as error:  # each library raises different types for a corrupt file
        if "Object arrays" in str(error) or "Python objects" in str(error):  # NumPy's messages
            raise BenchError(PICKLE_ERROR) from error
        raise BenchError(f"is truncated, or not a numeric {suffix} file ({error})") from error


def load_numpy_arrays(content: bytes) -> dict[str, Array]:
    """Return the arrays of a .npz file by name, or the array of a .npy file under the key ""."""
    loaded = np.load(io.BytesIO(content), allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return {"": loaded}
    if sum(member.file_size for member in loaded.zip.infolist()) > MAX_FILE_BYTES:
        raise BenchError(FILE_SIZE_ERROR)
    return dict(loaded)


def is_workbook(path: Path) -> bool:
    """Return whether `path` has the extension of an Excel workbook."""
    return path.suffix.lower() in (".xlsx", ".xlsm")


def load_worksheets(content: bytes) -> dict[str, Any]:
    """Return the worksheets of an Excel workbook, by name."""
    import openpyxl

    try:
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except Exception as error:  # openpyxl has no exception type for a corrupt file
        raise BenchError(f"is truncated, or not an Excel workbook ({error})") from error
    return {sheet.title: sheet for sheet in workbook.worksheets}


def iter_worksheet_rows(sheet: Any) -> Iterator[list[str]]:
    """Yield the cells of each row of `sheet`, as strings."""
    sheet.reset_dimensions()  # some programs write incorrect dimensions
    for row in sheet.rows:
        yield [_format_cell(cell.value, cell.number_format) for cell in row]


def _format_cell(value: object, number_format: str | None) -> str:
    if isinstance(value, int) and number_format and set(number_format) == {"0"}:
        return str(value).zfill(len(number_format))  # Excel stores leading zeros in the format
    return "" if value is None else str(value)
