"""Connectome fingerprinting between scans on two different atlases.

Mapping lowers the cosine of one scan with itself to about 0.2, so the threshold of `fingerprinting`
does not apply. A match must instead stand out from the scan's cosines with all other references.
"""

from itertools import batched

import numpy as np

from bench.core.threads import limit_blas_threads
from bench.datasets.atlases.mapping import AtlasMap
from bench.datasets.identity import fingerprinting
from bench.datasets.identity.duplicates import Matches, Sketch, unpack_deviations
from bench.datasets.scans import Scans

# In null standard deviations. On ABIDE, one scan on two atlases reaches 11 or more, and the best
# match among different subjects stays below 7.
MIN_Z_SCORE = 7.5
MIN_BEST_Z_SCORE, MIN_BEST_MARGIN = 5.5, 3.0  # a best match that is far ahead of the second
MIN_REFERENCE_COUNT = 100  # for a null standard deviation per scan
BATCH_SIZE = 16


@limit_blas_threads()
def match_mapped_scans(scans: Scans, sketch: Sketch, atlas_map: AtlasMap) -> Matches:
    """Find the matches of `scans` in `sketch`. `atlas_map` leads to the sketch's atlas."""
    sketched_rois = fingerprinting.select_evenly(
        atlas_map.overlap.shape[1], fingerprinting.MAX_ROIS
    )
    to_sketch = AtlasMap(atlas_map.overlap[:, sketched_rois])
    profiles = np.concatenate(
        [
            to_sketch.map_edges(
                fingerprinting.compute_profiles(batch, scans.has_series, np.arange(scans.rois))
            )
            for batch in batched(scans.series, BATCH_SIZE, strict=False)
        ]
    )
    deviations = fingerprinting.compute_deviations(
        fingerprinting.normalize_rows(profiles), sketch["mean"]
    )
    cosines = deviations @ unpack_deviations(sketch).T
    null_std = np.full(len(cosines), fingerprinting.estimate_null_std(cosines))
    if cosines.shape[1] >= MIN_REFERENCE_COUNT:
        null_std = np.array([fingerprinting.estimate_null_std(row) for row in cosines])
    z_scores = cosines / null_std.clip(profiles.shape[1] ** -0.5)[:, None]
    second_best = np.sort(z_scores, axis=1)[:, -2:][:, :1]
    is_best = (z_scores > MIN_BEST_Z_SCORE) & (z_scores > second_best + MIN_BEST_MARGIN)
    return Matches(np.argwhere(is_best | (z_scores > MIN_Z_SCORE)), cosines)
