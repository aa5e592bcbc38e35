"""Tests of the errors for unusable batch and nuisance columns."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import make_small_cohort

from bench import BenchError
from bench.datasets.cohort import ScanDetails
from bench.datasets.preparation.nuisance import (
    attach_nuisance_columns,
    check_batch_column,
)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.arange(40) * 0.7, "holds measurements"),
        (np.arange(40) // 2 + 100, "holds measurements"),
        (["prisma"] * 40, "would change nothing"),
    ],
)
def test_check_batch_column_rejects_columns_without_batches(values, message):
    cohort = replace(
        make_small_cohort(), details=tuple(ScanDetails(column_values={"x": str(c)}) for c in values)
    )
    with pytest.raises(BenchError, match=message):
        check_batch_column(cohort, "x")
    with pytest.raises(BenchError, match=r"adjust=.age"):
        check_batch_column(cohort, "age")
    check_batch_column(cohort, "site")


def test_attach_nuisance_columns_rejects_one_category_per_subject():
    details = tuple(ScanDetails(column_values={"x": f"{index} kg"}) for index in range(40))
    with pytest.raises(BenchError, match="without units"):
        attach_nuisance_columns(replace(make_small_cohort(), details=details), ["x"])
