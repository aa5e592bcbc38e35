"""Tests of validating `CohortOptions`."""

import pytest

import bench
from bench import BenchError


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": "label"}, "takes ROLE=NAME"),
        ({"column": ["site=sex", "site=age"]}, "assigns the role 'site' twice"),
        ({"where": "study"}, "takes COLUMN=VALUE"),
        ({"runs": "merge"}, "Unknown value of `runs`"),
        ({"only_rois": "0-9"}, "`only_rois` takes 1-based ranges"),
        ({"only_rois": "9-2"}, "`only_rois` takes 1-based ranges"),
        ({"only_rois": "aal"}, "`only_rois` takes 1-based ranges"),
        ({"only_rois": "1-3"}, "`only_rois` must select at least 4 ROIs"),
    ],
)
def test_cohort_options_reject_invalid_values(options, message):
    with pytest.raises(BenchError, match=message):
        bench.load_cohort("synthetic", **options)
