"""The option `name`."""

from pathlib import Path

import pytest
from helpers import make_small_cohort

import bench
from bench.datasets.loading import load_datasets
from bench.datasets.options import CohortOptions
from bench.planning.experiment import read_experiments

RUN_OPTIONS = {"seeds": 1, "folds": 2, "labels": 1.0, "jobs": 1, "quiet": True}


def test_name_renames_results_and_reuses_their_fits(jobs):
    bench.run("majority", "synthetic", **RUN_OPTIONS)
    job_count = len(jobs)
    bench.run("majority", "synthetic", name="Lab, wave 1", **RUN_OPTIONS)
    assert len(jobs) == job_count > 0
    assert set(bench.table()["dataset"]) == {"Lab, wave 1"}


def test_name_reused_for_other_data_keeps_both_results():
    for site in ("North", "South"):
        bench.run("majority", "synthetic", name="lab", only_sites=site, **RUN_OPTIONS)
    assert len(set(bench.table()["dataset"])) == 2


def test_name_takes_one_name_for_each_dataset():
    datasets = ["synthetic", make_small_cohort()]
    assert [c.name for c in load_datasets(datasets, CohortOptions(name="a, b"))] == ["a", "b"]
    for name in ("a", "a,A", "a,b,c"):
        with pytest.raises(bench.BenchError, match="one distinct name for each dataset, 2 in all"):
            load_datasets(datasets, CohortOptions(name=name))


@pytest.mark.parametrize("name", [" ", "a\nb", "x" * 81])
def test_name_must_be_a_short_line(name):
    with pytest.raises(bench.BenchError, match="one line of 1 to 80 characters"):
        bench.load_cohort("synthetic", name=name)


def test_experiment_file_names_cohorts_apart_from_studies():
    path = Path("experiment.toml")
    path.write_text(
        'dataset = "synthetic"\nname = "a"\nmethods = "majority"\n[[run]]\nname = "b"\n'
        '[[study]]\nname = "labels"\n[[study]]\nname = "labels"\ncohort-name = "c"\n'
    )
    experiments = read_experiments(path, {})
    assert [experiment.cohort_options.name for experiment in experiments] == ["b", "a", "c"]
    path.write_text(experiments[2].to_toml())
    assert read_experiments(path, {}) == [experiments[2]]
    (overridden,) = read_experiments(path, {"name": "d"})
    assert (overridden.study.name, overridden.cohort_options.name) == ("labels", "d")
