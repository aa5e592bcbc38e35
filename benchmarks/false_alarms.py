"""False positive rate of the cohort validation checks on the built-in cohorts and their sites.

    python benchmarks/false_alarms.py [DATASET ...]

Each cohort, and each of its sites alone, is validated as a user's cohort: as time series, as
Pearson matrices and as Fisher z. The cohorts must have been fetched.
"""

from collections import Counter
from dataclasses import replace

import numpy as np
import typer

from bench.core.logging import suppress_logging
from bench.datasets.auxiliary import load_with_auxiliary
from bench.datasets.cohort import Cohort
from bench.datasets.options import CohortOptions
from bench.datasets.preparation.screening import screen_records, to_cohort, to_raw_cohort

DATASETS = ("abide", "abide-pcp[atlas=cc200]", "adhd", "adhd-full", "synthetic")
INPUT_TYPES = ("series", "pearson", "fisher-z")


def count_findings(cohort: Cohort, input_type: str) -> Counter[str]:
    """Screen `cohort` again, print each finding, and count the findings by level."""
    if input_type != "series":
        cohort = replace(cohort, scans=cohort.scans.with_matrices(cohort.scans.connectivity()))
    raw_cohort = replace(to_raw_cohort(cohort), built_in=False, matrix_kind=input_type)
    screened = screen_records(raw_cohort, CohortOptions())
    for finding in (*screened.problems, *screened.warnings):
        typer.echo(f"{cohort.name}, {len(cohort)} scans as {input_type}: {finding}", err=True)
    screened_cohort = to_cohort(screened)
    linked_pairs = {
        " and ".join(pair) for pair in screened_cohort.subjects[screened_cohort.duplicate_pairs]
    }
    counts = {"refused": bool(screened.problems), "warned": bool(screened.warnings)}
    return Counter({"checks": 1, **counts, **dict.fromkeys(linked_pairs, 1)})


def main(datasets: list[str] | None = typer.Argument(None)) -> None:  # noqa: B008
    print("| Cohort | Checks | Refused | Warned | Linked scans |\n|---|---|---|---|---|")
    for name in datasets or DATASETS:
        with suppress_logging():
            _, (cohort,) = load_with_auxiliary("synthetic", [(name, True)], CohortOptions())
        sites = cohort.scans.site
        site_cohorts = [replace(cohort[sites == site], name=site) for site in np.unique(sites)]
        totals: Counter[str] = Counter()
        for subset in (cohort, *site_cohorts):
            for input_type in INPUT_TYPES:
                totals.update(count_findings(subset, input_type))
        counts = [totals.pop(level) for level in ("checks", "refused", "warned")]
        print("|", " | ".join(map(str, [name, *map(int, counts), "; ".join(totals)])), "|")


if __name__ == "__main__":
    typer.run(main)
