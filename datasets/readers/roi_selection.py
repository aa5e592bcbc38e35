"""Selection of ROIs by index, for the option `only_rois`."""

from collections.abc import Sequence

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.core.options import format_option
from bench.datasets.atlases.geometry import select_atlas_rois
from bench.datasets.raw_cohort import RawCohort


def take_rois(values: Array, indices: Sequence[int], is_matrix: bool) -> Array:
    """Return the ROIs at the ascending `indices` of a time × ROI series or an ROI × ROI matrix."""
    if indices[-1] >= values.shape[1]:
        raise BenchError(
            f"has {values.shape[1]} ROIs, but {format_option('only_rois')} selects ROI "
            f"{indices[-1] + 1}"
        )
    return values[np.ix_(indices, indices)] if is_matrix else values.take(indices, axis=1)


def select_rois(raw_cohort: RawCohort, indices: Sequence[int]) -> None:
    """Restrict the atlas and every loaded scan to the ROIs at `indices`, unless that is empty."""
    records = [record for record in raw_cohort.records if record.is_read]
    if not (indices and records):
        return
    for record in records:
        try:
            values = take_rois(record.values, indices, not raw_cohort.has_series)
        except BenchError as error:
            raise BenchError(f"In {raw_cohort.name}, {record.display_name} {error}.") from error
        setattr(record, "series" if raw_cohort.has_series else "matrix", values)
    raw_cohort.atlas = select_atlas_rois(raw_cohort.atlas, indices)
