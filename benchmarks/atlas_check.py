"""Measure how often `check_atlas_matches_scans` rejects right and wrong atlases.

It needs the cohorts abide, adhd, abide-pcp on cc200 and cnp, and their atlases. Each site is
checked as a cohort of its own, with its first 2, 8 and 32 scans. The wrong atlas of equal size is
the first ROIs of cc400.
"""

import warnings
from collections import defaultdict
from dataclasses import replace
from itertools import product

import numpy as np

import bench
from bench.datasets.atlases.geometry import resolve_geometry
from bench.datasets.cohort import Atlas
from bench.datasets.validation.atlas_fit import check_atlas_matches_scans
from bench.datasets.validation.roi_order import iter_common_permutations

DATASETS = {"abide": {}, "adhd": {}, "abide-pcp": {"atlas": "cc200"}, "cnp": {}}
SCAN_COUNTS = (2, 8, 32)


def is_rejected(cohort, centres):
    """Return whether the scans of `cohort` contradict an atlas of these `centres`."""
    try:
        check_atlas_matches_scans(replace(cohort, atlas=Atlas(centres=tuple(map(tuple, centres)))))
    except bench.BenchError:
        return True
    return False


def count_rejections(cohort, outcomes, rng):
    """Append to `outcomes` whether each site of `cohort` is rejected, by case and scan count."""
    centres = np.array(resolve_geometry(cohort.atlas).centres)
    cases = {name: centres[order] for name, order in iter_common_permutations(len(centres))}
    cases["right atlas"], cases["permuted"] = centres, rng.permutation(centres)
    cases["another atlas"] = bench.fetch_atlas("cc400").centres[: len(centres)]
    for site in np.unique(cohort.scans.site):
        for scan_count in SCAN_COUNTS:
            sample = cohort[np.flatnonzero(cohort.scans.site == site)[:scan_count]]
            for name, case in cases.items():
                outcomes[name, scan_count].append(is_rejected(sample, case))


def count_simulated_rejections(outcomes, rng):
    """Append to `outcomes` whether each simulated cohort without spatial structure is rejected."""
    centres = bench.fetch_atlas("aal").centres
    indices = np.arange(len(centres))
    loadings = [rng.normal(size=(count, len(centres))) for count in (1, 4, 10, 40)]
    loadings += [np.eye(count)[indices % count].T for count in (2, 4, 7, 12, 25, 58)]
    for loading, gain, scan_count in product(loadings, (0, 0.4, 0.6, 1), (4, 8, 32)):
        factors = rng.normal(size=(scan_count, 100, len(loading)))
        series = gain * factors @ loading + rng.normal(size=(scan_count, 100, len(centres)))
        cohort = bench.make_cohort(series, orientation="time-by-roi", quiet=True)
        outcomes["noise, factors or modules", scan_count].append(is_rejected(cohort, centres))


def main():
    """Print the number of rejected sites for each case and scan count."""
    warnings.simplefilter("ignore", bench.BenchWarning)
    outcomes, rng = defaultdict(list), np.random.default_rng(0)
    for name, options in DATASETS.items():
        count_rejections(bench.load_cohort(name, **options), outcomes, rng)
    count_simulated_rejections(outcomes, rng)
    for (case, scan_count), rejected in sorted(outcomes.items()):
        print(f"{case}, {scan_count} scans: {sum(rejected)} of {len(rejected)} rejected")


if __name__ == "__main__":
    main()
