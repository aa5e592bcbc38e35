"""Type aliases for NumPy arrays, and slicing of large arrays into blocks."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
ArrayDict = dict[str, Array]

BLOCK_ENTRIES = 2**21


def make_block_slices(length: int, other_length: int) -> list[slice]:
    """Slice an axis of `length`, so that a block with `other_length` is small enough to copy.

    With 1,000 ROIs a scan has half a million features, and a float64 copy of a cohort would take
    gigabytes. The slices do not depend on the thread count, so neither does a sum over them.
    """
    size = max(1, BLOCK_ENTRIES // max(1, other_length))
    return [slice(start, start + size) for start in range(0, max(1, length), size)]
