"""Shared fixtures. Tests must not modify the session-scoped results directories."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import SERIAL, make_small_cohort
from report_helpers import MARKUP_TEXT

import bench
from bench.datasets.exclusions import Exclusion, Reason
from bench.storage.store import read_results

EXCLUSIONS = (
    ("a", Exclusion(Reason.TOO_SHORT, "9 time points")),
    ("b", Exclusion(Reason.TOO_SHORT, "8 time points")),
    ("c", Exclusion(Reason.UNREADABLE)),
)


@pytest.fixture
def skip_figure_export(monkeypatch):
    """Skip the rendering of PNG and PDF files after a study or a permutation test."""
    monkeypatch.setattr("bench.reports.plotting.studies.save_figure", lambda *_: [])


@pytest.fixture(scope="session")
def baseline_directory(tmp_path_factory):
    """Return a directory of results on a cohort in which age and imaging each predict the label."""
    cohort = make_small_cohort(subject_count=120, effect=1.3)
    scans = replace(cohort.scans, age=cohort.scans.age + 5 * cohort.labels)
    cohort = replace(cohort, scans=scans, exclusions=EXCLUSIONS)
    directory = tmp_path_factory.mktemp("baselines")
    methods = "majority,confounds,tangent-lr"
    bench.run(methods, cohort, labels=1, seeds=2, results=directory, **SERIAL)
    return directory


@pytest.fixture(scope="session")
def baseline_results(baseline_directory):
    """Return the results in `baseline_directory`, keyed by method name."""
    return {result.identity.method: result for result in read_results(baseline_directory)}


@pytest.fixture(scope="session")
def baseline_report(baseline_directory, tmp_path_factory):
    """Return the path of the HTML report of `baseline_directory`."""
    return bench.report(baseline_directory, tmp_path_factory.mktemp("report") / "out/paper.html")


class MarkupNameMethod(bench.Method):
    name = "@" + MARKUP_TEXT

    def fit(self, train, validation=None):
        pass

    def predict_proba(self, scans):
        return scans.age / 100


@pytest.fixture(scope="session")
def markup_directory(tmp_path_factory):
    """Return a directory of results with markup syntax in every name, and a motion confound."""
    cohort = make_small_cohort()
    sites = np.char.add(MARKUP_TEXT, cohort.scans.site)
    cohort = replace(
        cohort,
        name=MARKUP_TEXT,
        scans=replace(cohort.scans, site=sites, motion=0.1 + cohort.labels),
        subjects=np.char.add("-", cohort.subjects),
        exclusions=((MARKUP_TEXT, Exclusion(Reason.UNREADABLE, MARKUP_TEXT)),),
    )
    directory = tmp_path_factory.mktemp("markup")
    methods = [MarkupNameMethod, "fenet", "confounds"]
    with pytest.warns(bench.ConfoundWarning):
        bench.run(methods, cohort, protocol="site", quick=True, results=directory, **SERIAL)
    return directory
