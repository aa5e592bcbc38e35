"""The options of `bench table`."""

import io

import pandas as pd
import pytest
from helpers import SERIAL, make_small_cohort

import bench


@pytest.mark.usefixtures("skip_figure_export")
def test_study_table_applies_or_rejects_every_option(command):
    bench.study("labels", make_small_cohort(), "majority", seeds=1, folds=2, **SERIAL)

    def run_table(arguments):
        return command(f"table --study labels {arguments}")

    frame = pd.read_csv(io.StringIO(run_table("--format csv --metrics f1,brier").out))
    assert set(frame["metric"]) == {"f1", "brier"}
    assert "F1 / Brier in percent" in run_table("--metrics f1,brier").out
    assert "Brier in percent at each site" in run_table("--metrics brier --by-site").out
    assert "Omit --vs-paper" in run_table("--vs-paper").err
    assert "has the method fennet" in run_table("--methods majority,fennet").err
