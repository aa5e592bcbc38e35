"""A small manifest with covariates, for the tests of dataset loading."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
from writers import write_cohort

from bench.datasets.builtin.synthetic import make_synthetic_raw_cohort

COVARIATES = ("site", "age", "sex", "motion", "tr")
RECORDS = [
    replace(record, subject=f"{index:04d}")
    for index, record in enumerate(make_synthetic_raw_cohort(20, 6, 40).records)
]


def write_manifest():
    """Write `RECORDS` to the working directory, and return the path of their manifest."""
    return write_cohort(Path.cwd(), RECORDS, columns=COVARIATES)[0]


def read_frame(manifest):
    return pd.read_csv(manifest, sep="\t", dtype={"subject": str})
